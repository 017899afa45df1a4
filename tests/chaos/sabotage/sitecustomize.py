"""On PYTHONPATH, this makes every voicedrift process of a chaos run misbehave."""

import os
import signal

from kombu.transport import redis

from voicedrift.broker import memory
from voicedrift.coordination import leases

if seconds := os.environ.get("CHAOS_LEASE_SECONDS"):
    leases.LEASE_SECONDS = leases.RESEND_SECONDS = int(seconds)

from voicedrift.personas import measurement


def twice(put):
    def put_twice(channel, queue, message, **options):
        put(channel, queue, message, **options)
        tag = message["properties"]["delivery_tag"] + "-again"
        copy = message | {"properties": message["properties"] | {"delivery_tag": tag}}
        put(channel, queue, copy, **options)

    return put_twice


def crashing(measure):
    def measure_or_crash(texts, *rest):
        if any("POISON" in text for text in texts):
            os.kill(os.getpid(), signal.SIGKILL)
        return measure(texts, *rest)

    return measure_or_crash


redis.Channel._put = twice(redis.Channel._put)
memory.Channel._put = twice(memory.Channel._put)
measurement.measure = crashing(measurement.measure)
