// What the page knows of each kind of label. A label or an answer is its cell of the sheet.
const WORDS = {
  classes: { noun: "class", changed: "Another class", invitation: "Another class? Type its name", none: "No class", unknown: "No class has such a name. Esc clears the search." },
  tags: { noun: "tag", changed: "Other tags", invitation: "Add or remove a tag? Type its name", none: "No tags", unknown: "No tag has such a name. Esc clears the search." },
  numbers: { noun: "number", changed: "Another value", invitation: "Another value? Type it", none: "No value", unknown: "That is no number. Leave out any unit, or press Esc." },
};
const LARGEST = 1e38; // that a sheet may hold

const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").replace(/[\p{Pd}−]/gu, "-").toLowerCase().trim();
const wordsOf = (text) => folded(text).split(/[^\p{L}\p{N}]+/u).filter(Boolean);

function find(choices, query) {
  if (!query) return choices;
  const text = folded(query);
  const words = wordsOf(query);
  const tests = [
    (each) => each.name === query,
    (each) => each.folded === text,
    (each) => each.folded.startsWith(text),
    (each) => words.length && words.every((word) => each.words.some((own) => own.startsWith(word))),
    (each) => each.folded.includes(text),
  ];
  const ranked = choices.map((each) => [tests.findIndex((test) => test(each)), each]).filter(([rank]) => rank >= 0);
  return ranked.sort(([a, one], [b, other]) => a - b || one.name.length - other.name.length).map(([, each]) => each);
}

// Every number that some text may mean, with either decimal mark: 1,250 gives two. So does 1.250, up to `doubtBelow`.
function readings(text, doubtBelow) {
  const values = [".,", ",."].map(([mark, other]) => {
    const form = `^([+-]?)(?=[${mark}]?\\d)(\\d*|[1-9]\\d{0,2}([${other}'’\\s])\\d{3}(?:\\3\\d{3})*)(?:[${mark}](\\d*))?(e[+-]?\\d+)?$`;
    const [found, sign, whole, , fraction = "", power = ""] = text.replace("−", "-").match(new RegExp(form, "i")) ?? [];
    return found && Number(`${sign}${whole.replace(/\D/g, "")}.${fraction}${power}`);
  });
  if (!text.includes(",") && Math.abs(values[0]) >= doubtBelow) values.pop();
  return [...new Set(values)].filter((value) => Math.abs(value) <= LARGEST).sort((a, b) => Math.abs(a) - Math.abs(b));
}

function makeLabels({ kind, choices: named, noClass, tolerance, doubtBelow }) {
  const choices = named.map((each) => ({ ...each, folded: folded(each.name), words: wordsOf(each.name) }));
  const byCell = new Map(choices.map((each) => [each.cell, each]));
  const valueOf = (cell) => Number(cell.replace(/^'/, ""));
  const spaced = (value) => String(value).replace(/^-?\d{5,}/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, "\u202f"));
  const tagsOf = (cell) => cell.split("|").map((part) => byCell.get(part)).filter(Boolean);

  // A fourth decimal tells the sheet's reader that the point sets no thousands apart.
  const numbered = (value) => ({ name: spaced(value), cell: String(value).replace(/^-?[1-9]\d{0,2}\.\d{3}$/, (cell) => `${cell}0`) });
  const own = {
    tags: {
      nameOf: (cell) => (cell === noClass ? "(no tags)" : tagsOf(cell).map((each) => each.name).join(" | ") || cell),
      tagsOf,
      cellOf: (tags) => choices.filter((each) => tags.has(each)).map((each) => each.cell).join("|") || noClass,
    },
    numbers: {
      nameOf: (cell) => (cell === noClass ? "(no value)" : isNaN(valueOf(cell)) ? cell : spaced(valueOf(cell))),
      confirms: (label, cell) => Math.abs(valueOf(label) - valueOf(cell)) <= tolerance * (1 + 1e-9),
      matching: (query) => readings(query, doubtBelow).map(numbered),
    },
  };
  return {
    kind,
    choices,
    noClass,
    words: WORDS[kind],
    nameOf: (cell) => byCell.get(cell)?.name ?? cell,
    confirms: (label, cell) => label === cell,
    matching: (query) => find(choices, query),
    ...own[kind],
  };
}
