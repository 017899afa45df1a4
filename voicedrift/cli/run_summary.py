"""A run, or a dry run, in the terminal."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from voicedrift.cli.output import print_table, say, shorten

if TYPE_CHECKING:
    from voicedrift.runs.findings import Findings
    from voicedrift.runs.preview import Preview
    from voicedrift.runs.service import RunStatus

_ROWS = 15
_EXAMPLES = 3


def replies(count: int) -> str:
    return f"{count:,} {'reply' if count == 1 else 'replies'}"


def print_findings(found: "Findings") -> None:
    say(f"Run {found.id}: {replies(found.replies)} from {found.source}, read as {found.format}.")
    if found.judged:
        say(f"{found.alerts:,} of {found.judged:,} judged drifted: {found.alert_rate:.1%}.\n")
    else:
        say("No reply could be judged.\n")
    rows = (
        (each.label, each.fingerprint_version, each.scoring, f"{each.threshold:g}",
         f"{each.judged:,}", f"{each.alerts:,}", None if each.rate is None else f"{each.rate:.1%}")
        for each in found.personas[:_ROWS]
    )  # fmt: skip
    print_table(["persona", "version", "scoring", "threshold", "judged", "alerts", "rate"], rows)
    if len(found.personas) > _ROWS:
        say(f"…and {len(found.personas) - _ROWS:,} more; --json lists them all.")
    _print_counts("Commonest reasons", dict(list(found.reasons.items())[:_EXAMPLES]))
    if found.worst:
        say("\nWorst replies:")
    for verdict in found.worst[:_EXAMPLES]:
        line = f"{verdict['score']:.2f}  {verdict['id']}: {verdict['text'] or '(text not stored)'}"
        say(f"  {shorten(line, 96)}")
    unjudged = {
        "too little text to judge": found.replies - found.judged - found.failed,
        "refused by the embedder": found.failed,
    }
    _print_counts("Not judged", unjudged)
    print_left_out(found)


def print_preview(preview: "Preview") -> None:
    say(f"{replies(preview.replies)} to score in {preview.source}, read as {preview.format}.")
    _print_counts("Personas", preview.personas)
    say("\nFirst replies:")
    for sample in preview.samples:
        say(f"  {sample['position']}: {shorten(str(sample['text']))}")
    print_left_out(preview)
    cost = preview.cost
    requests = f"{cost.requests:,} request{'s' * (cost.requests != 1)}"
    needs = f"about {requests} and {cost.tokens:,} tokens"
    if not cost.in_use:
        say(f"\nThe local embedder is free. A paid one ({cost.embedder}) would need {needs}.")
    else:
        paid = f" ({replies(cost.already_paid)} already paid for)" if cost.already_paid else ""
        say(f"\nThe {cost.embedder} embedder would need {needs}{paid}.")
    say("Nothing was stored or sent.")


def print_left_out(run: "RunStatus | Preview") -> None:
    _print_counts("Skipped", run.skipped)
    _print_counts("Broken", {"could not be read or given a persona": run.broken})
    if run.notes:
        say("\nNotes:\n" + "\n".join(f"  {note}" for note in run.notes))


def _print_counts(title: str, counts: Mapping[str, int]) -> None:
    shown = sorted(filter(lambda item: item[1], counts.items()), key=lambda item: -item[1])
    if shown:
        say(f"\n{title}:")
    for name, count in shown[:_ROWS]:
        say(f"  {count:>{len(f'{shown[0][1]:,}')},}  {shorten(name, 90)}")
    if len(shown) > _ROWS:
        say(f"  …and {len(shown) - _ROWS:,} more")
