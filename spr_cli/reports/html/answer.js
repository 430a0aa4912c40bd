"use strict";
// Users' text reaches the page through textContent alone. An answer is held as its cell of the CSV, or "".
const LISTED_CLASSES = 100;
const SHORT_TEXT = 240;
const LONG_NAME = 22;
const TINY_IMAGE = 64;
const PACE_ANSWERS = 30;

const $ = (id) => document.getElementById(id);
const { classes, rows, noClass, header, answerColumn, key } = JSON.parse($("data").textContent);
const classOfCell = new Map(classes.map((each) => [each.cell, each]));
const count = (number) => number.toLocaleString("en");

let answers = rows.map((row) => row.answer);
let place = 0; // rows.length is the closing screen
let saved = true;
let matches = [];
let active = 0;
const answerTimes = [];

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

// Keeping the answers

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

function save() {
  const lines = [header, ...rows.map((row, at) => row.cells.with(answerColumn, answers[at]))];
  const link = element("a", "");
  link.href = URL.createObjectURL(new Blob(lines.map((cells) => `${cells.join(",")}\n`), { type: "text/csv" }));
  link.download = $("save").dataset.file;
  link.click();
  saved = true;
  keep();
  say(`Saved ${link.download} with ${count(answers.filter(Boolean).length)} answers.`, "");
  drawProgress();
}

// Finding a class

const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const wordsOf = (text) => folded(text).split(/[^\p{L}\p{N}]+/u).filter(Boolean);
for (const each of classes) Object.assign(each, { folded: folded(each.name), words: wordsOf(each.name) });

// A digit that is a class's name means that class, and one that starts a name is left for the search.
if (classes.every((each) => /^\d$/.test(each.name))) {
  for (const each of classes) each.digit = each.name;
} else if (classes.length <= 10 && !classes.some((each) => /^\d/.test(each.name))) {
  classes.forEach((each, at) => (each.digit = String((at + 1) % 10)));
}

function find(query) {
  if (!query) return classes;
  const text = folded(query);
  const words = wordsOf(query);
  const tests = [
    (each) => each.name === query,
    (each) => each.folded === text,
    (each) => each.folded.startsWith(text),
    (each) => words.length && words.every((word) => each.words.some((own) => own.startsWith(word))),
    (each) => each.folded.includes(text),
  ];
  const ranked = classes.map((each) => [tests.findIndex((test) => test(each)), each]).filter(([rank]) => rank >= 0);
  return ranked.sort(([a, one], [b, other]) => a - b || one.name.length - other.name.length).map(([, each]) => each);
}

// Drawing

const query = () => $("search").value.trim();
const labelOf = (at) => classes[rows[at].label];
const breakable = (name) => name.split(/(?<=_)/).flatMap((word) => [word, element("wbr", "")]);
const nameOf = (cell) => classOfCell.get(cell)?.name ?? cell;

function suggestionOf(at) {
  return rows[at].suggested === rows[at].label ? undefined : classes[rows[at].suggested];
}

function verdictOf(at) {
  if (!answers[at]) return "open";
  return answers[at] === labelOf(at).cell ? "right" : answers[at] === noClass ? "no-class" : "changed";
}

function figureOf(content, alone) {
  if (content.image) {
    const image = Object.assign(new Image(), { src: content.image, alt: content.text });
    image.className = content.side <= TINY_IMAGE ? "tiny" : ""; // enlarged any further, it is only a blur
    return element("figure", "image", image, element("figcaption", "", content.text));
  }
  const text = content.problem ? `Image ${content.text}: ${content.problem}` : content.text || "(empty)";
  const kind = content.problem ? "missing" : !content.text ? "empty" : text.length <= SHORT_TEXT ? "short" : "";
  const body = Object.assign(element("p", "", text), { dir: "auto" });
  return element("figure", `text ${kind}`, element("figcaption", "", alone ? "" : content.name), body);
}

function drawRow() {
  const row = rows[place];
  const figures = row.contents.map((content) => figureOf(content, row.contents.length === 1));
  const bare = { name: "To see its text or image here, run spr with --show.", text: row.id || `Row ${row.row}` };
  $("contents").replaceChildren(...(figures.length ? figures : [figureOf(bare, false)]));
  $("contents").scrollTop = 0;
  const about = [
    `${count(place + 1)} of ${count(rows.length)}`,
    `row ${row.row}`,
    row.id,
    row.chance && `${row.chance} chance that the label is right`,
    row.copies > 1 && `one of ${count(row.copies)} copies`,
    answers[place] && `you answered ${nameOf(answers[place])}`,
  ];
  $("about").textContent = about.filter(Boolean).join(" · ");
  $("label").replaceChildren(...breakable(labelOf(place).name));
  $("label").parentNode.classList.toggle("long", labelOf(place).name.length > LONG_NAME);
  $("right").ariaPressed = verdictOf(place) === "right";
  $("no-class").ariaPressed = verdictOf(place) === "no-class";
  if ($("suggestion")) {
    const suggestion = suggestionOf(place);
    $("suggestion").disabled = !suggestion;
    $("suggestion").ariaPressed = suggestion?.cell === answers[place];
    $("suggested").replaceChildren(...breakable(suggestion?.name ?? ""));
  }
  drawClasses();
}

function drawClasses() {
  const found = find(query());
  matches = found.slice(0, LISTED_CLASSES);
  active = 0;
  const buttons = matches.map((each) => {
    const digit = each.digit && !query() ? [element("kbd", "", each.digit)] : [];
    const button = element("button", "", ...digit, element("bdi", "", ...breakable(each.name)));
    return Object.assign(button, { tabIndex: -1, ariaPressed: each.cell === answers[place], onclick: () => answer(each.cell) });
  });
  $("classes").replaceChildren(...buttons);
  $("classes").classList.toggle("keyed", classes.length <= 10 && !query());
  $("classes").scrollTop = 0;
  const unlisted = found.length - matches.length;
  $("unlisted").textContent = unlisted ? `${count(unlisted)} more: type to narrow the list.` : found.length ? "" : "No class has such a name. Esc clears the search.";
  if (query()) highlight(0);
}

function highlight(at) {
  const buttons = $("classes").children;
  buttons[active]?.classList.remove("active");
  active = Math.max(0, Math.min(at, matches.length - 1));
  buttons[active]?.classList.add("active");
  buttons[active]?.scrollIntoView({ block: "nearest" });
}

function drawEnd() {
  const verdicts = rows.map((_, at) => verdictOf(at));
  const total = (verdict) => verdicts.filter((each) => each === verdict).length;
  const open = total("open");
  $("end-title").textContent = open ? `${count(open)} ${open === 1 ? "row has" : "rows have"} no answer` : "Every row is answered";
  $("open-rows").hidden = !open;
  const names = { right: "Right", changed: "Another class", "no-class": "No class", ...(open && { open: "No answer" }) };
  const tile = ([verdict, name]) => element("div", verdict, element("dt", "", name), element("dd", "", count(total(verdict))));
  $("tally").replaceChildren(...Object.entries(names).map(tile));
}

function drawProgress() {
  const done = answers.filter(Boolean).length;
  $("answered").textContent = `${count(done)} of ${count(rows.length)} answered`;
  $("time-left").textContent = timeLeft(rows.length - done);
  $("save").classList.toggle("unsaved", !saved);
  marks.forEach((mark, at) => (mark.className = at === place ? "here" : verdictOf(at)));
}

// From the median of the latest answers, which a pause does not move.
function timeLeft(open) {
  const times = answerTimes.slice(-PACE_ANSWERS);
  const gaps = times.slice(1).map((time, at) => time - times[at]).sort((a, b) => a - b);
  return open && gaps.length >= 5 ? `about ${count(Math.ceil((open * gaps[gaps.length >> 1]) / 60_000))} min left` : "";
}

function draw() {
  const ended = place === rows.length;
  $("question").hidden = ended;
  $("end").hidden = !ended;
  $("back").disabled = !place;
  $("skip").disabled = ended;
  (ended ? drawEnd : drawRow)();
  drawProgress();
}

function say(text, verdict) {
  Object.assign($("last"), { textContent: text, className: verdict });
}

// Answering

function go(to) {
  place = Math.max(0, Math.min(to, rows.length));
  $("search").value = "";
  draw();
  $("contents").focus({ preventScroll: true }); // so that the arrows scroll a long text, and Enter presses no button
  scrollTo(0, 0);
}

function nextOpen(from) {
  const at = answers.indexOf("", from);
  return at < 0 ? rows.length : at;
}

function answer(cell) {
  answers[place] = cell;
  saved = false;
  keep();
  answerTimes.push(performance.now());
  const verdict = verdictOf(place);
  say(`Row ${rows[place].row}: ${labelOf(place).name} ${verdict === "right" ? "is right" : `→ ${nameOf(cell)}`}`, verdict);
  go(nextOpen(place + 1));
}

// Each of these gives what a key does, or nothing to leave the key to the browser.
function whileSearching(name) {
  return {
    Enter: () => matches.length && answer(matches[active].cell),
    Escape: () => go(place),
    ArrowDown: () => highlight(active + 1),
    ArrowUp: () => highlight(active - 1),
  }[name];
}

function otherwise(name, inSearch) {
  const moves = { ArrowLeft: () => go(place - 1), ArrowRight: () => go(place + 1) };
  if (place === rows.length) return { ...moves, Enter: save }[name];
  if (inSearch) return { ...moves, Escape: () => go(place) }[name];
  const digit = classes.find((each) => each.digit === name);
  if (digit) return () => answer(digit.cell);
  return {
    ...moves,
    Enter: () => answer(labelOf(place).cell),
    " ": () => suggestionOf(place) && answer(suggestionOf(place).cell),
    "-": () => answer(noClass),
    "/": () => $("search").focus(),
  }[name];
}

addEventListener("keydown", (event) => {
  if ((event.ctrlKey || event.metaKey) && event.key.toLowerCase() === "s") {
    event.preventDefault();
    return event.repeat || save();
  }
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target.tagName === "BUTTON" && ["Enter", " "].includes(event.key)) return; // reached with Tab
  const inSearch = event.target === $("search");
  const action = query() ? whileSearching(event.key) : otherwise(event.key, inSearch);
  if (action) {
    event.preventDefault();
    if (!event.repeat || event.key.startsWith("Arrow")) action(); // a key held down must not answer unseen rows
  } else if (event.key.length === 1 && place < rows.length) {
    $("search").focus(); // which then gets the character
  }
});

const marks = rows.map((_, at) => Object.assign(element("i", ""), { onclick: () => go(at) }));
for (const mark of marks) $("strip").append(mark);
$("right").onclick = () => answer(labelOf(place).cell);
$("no-class").onclick = () => answer(noClass);
$("suggestion")?.addEventListener("click", () => answer(suggestionOf(place).cell));
$("back").onclick = () => go(place - 1);
$("skip").onclick = () => go(place + 1);
$("resume").onclick = () => go(nextOpen(0));
$("save").onclick = $("finish").onclick = save;
const invitation = $("search").placeholder;
$("search").oninput = drawClasses;
$("search").onfocus = () => ($("search").placeholder = "Type a class, or press Esc");
$("search").onblur = () => ($("search").placeholder = invitation);
addEventListener("mousedown", (event) => event.target.closest("button") && event.preventDefault()); // keeps the focus
addEventListener("beforeunload", (event) => !saved && !$("no-storage").hidden && event.preventDefault());
addEventListener("storage", (event) => {
  if (event.key !== key) return; // otherwise this page is open in another tab too
  restore();
  draw();
});

restore();
go(nextOpen(0));
