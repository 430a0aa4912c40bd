// Keeps the answers in the browser, and saves them as a sheet. `onChange` hears of answers given in another tab.
function makeSheet({ rows, header, answerColumn, key }, onChange) {
  let answers = rows.map((row) => row.answer);
  let saved = true;

  function restore() {
    try {
      const kept = JSON.parse(localStorage.getItem(key));
      if (kept?.answers?.length === rows.length) ({ answers, saved } = kept);
    } catch {
      $("no-storage").hidden = false;
    }
  }

  function keep() {
    try {
      localStorage.setItem(key, JSON.stringify({ answers, saved }));
    } catch {
      $("no-storage").hidden = false;
    }
  }

  function set(at, cell) {
    answers[at] = cell;
    saved = false;
    keep();
  }

  function save(name) {
    const quoted = (cell) => cell && `"${cell.replaceAll('"', '""')}"`;
    const lines = [header, ...rows.map((row, at) => row.cells.with(answerColumn, quoted(answers[at])))];
    const file = new Blob(lines.map((cells) => `${cells.join(",")}\n`), { type: "text/csv" });
    Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: name }).click();
    saved = true;
    keep();
  }

  addEventListener("beforeunload", (event) => !saved && !$("no-storage").hidden && event.preventDefault());
  addEventListener("storage", (event) => {
    if (event.key !== key) return;
    restore();
    onChange();
  });
  restore();

  return { set, save, answers: () => answers, isSaved: () => saved };
}
