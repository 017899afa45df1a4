// A key presses the button or link that names it in data-key. The page works without this.
let leaving = false;
addEventListener("pageshow", () => { leaving = false; });
addEventListener("keydown", (event) => {
  const typing = event.target.closest("input, textarea, select");
  if (typing || leaving || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const target = document.querySelector(`[data-key="${CSS.escape(event.key.toLowerCase())}"]`);
  if (!target) return;
  // A second press before the next reply shows would label this one again.
  leaving = true;
  event.preventDefault();
  target.click();
});
