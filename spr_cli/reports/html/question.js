// Shows one row and takes an answer to it. It keeps no answers, and knows nothing of the other rows.
// Users' text reaches the page through textContent alone. An answer is a class's cell of the CSV, or "" for none.
const LISTED_CLASSES = 100;
const SHORT_TEXT = 240;
const LONG_NAME = 22;
const TINY_IMAGE = 64;
const DOUBLE_CLICK_MS = 500; // the usual setting of a desktop
const REACTION_MS = 300; // nobody sees a row and chooses a key sooner
const NO_CLASS_KEYS = "-=#~";

const $ = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
const breakable = (name) => name.split(/(?<=_)/).flatMap((word) => [word, element("wbr", "")]);
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").replace(/[\p{Pd}−]/gu, "-").toLowerCase().trim();
const wordsOf = (text) => folded(text).split(/[^\p{L}\p{N}]+/u).filter(Boolean);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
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

function find(classes, query) {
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

// No shortcut is a key that starts a class's name, unless it is the whole name and every class is a digit.
function shortcutsFor(classes) {
  const free = (key) => !classes.some((each) => each.folded.startsWith(key));
  const digits = new Map();
  if (classes.every((each) => /^\d$/.test(each.name))) {
    for (const each of classes) digits.set(each, each.name);
  } else if (classes.length <= 10 && [..."0123456789"].every(free)) {
    classes.forEach((each, at) => digits.set(each, String((at + 1) % 10)));
  }
  return { digits, noClassKey: [...NO_CLASS_KEYS].find(free), searchKey: ["/"].find(free) };
}

// `onAnswer` gets the cell of each answer to the row on show.
function makeQuestion(named, noClass, onAnswer) {
  const classes = named.map((each) => ({ ...each, folded: folded(each.name), words: wordsOf(each.name) }));
  const classOfCell = new Map(classes.map((each) => [each.cell, each]));
  const { digits, noClassKey, searchKey } = shortcutsFor(classes);
  let row; // none while the question is hidden
  let given = "";
  let matches = [];
  let active = 0;
  let calmSince = 0;

  const query = () => $("search").value.trim();
  const nameOf = (cell) => classOfCell.get(cell)?.name ?? cell;
  const label = () => classes[row.label];
  const suggestion = () => (row.suggested === row.label ? undefined : classes[row.suggested]);

  // Whether a click or key is meant for what is on show, and is not the tail of the gesture that brought it there.
  // Each attempt starts the wait anew, so a burst of any length counts once.
  function isMeant(event) {
    const waited = event.timeStamp - calmSince;
    calmSince = Math.max(calmSince, event.timeStamp);
    if (event.type === "click") return event.detail < 2 && waited >= DOUBLE_CLICK_MS;
    return !event.repeat && waited >= REACTION_MS;
  }

  const answer = (event, cell) => isMeant(event) && cell && onAnswer(cell);

  // With no row, it hides the question.
  function show(next, answered, position) {
    [row, given] = [next, answered];
    $("question").hidden = !row;
    if (row) drawRow(position);
    leaveSearch();
    scrollTo(0, 0);
    calmSince = performance.now();
  }

  function leaveSearch() {
    $("search").value = "";
    if (row) drawClasses();
    $("contents").focus({ preventScroll: true }); // so that the arrows scroll a long text, and Enter presses no button
  }

  function drawRow(position) {
    const figures = row.contents.map((content) => figureOf(content, row.contents.length === 1));
    const bare = { name: "To see its text or image here, run spr with --show.", text: row.id || `Row ${row.row}` };
    $("contents").replaceChildren(...(figures.length ? figures : [figureOf(bare, false)]));
    $("contents").scrollTop = 0;
    const about = [
      position,
      `row ${row.row}`,
      row.id,
      row.chance && `${row.chance} chance that the label is right`,
      row.copies > 1 && `one of ${count(row.copies)} copies`,
      given && `you answered ${nameOf(given)}`,
    ];
    $("about").textContent = about.filter(Boolean).join(" · ");
    $("label").replaceChildren(...breakable(label().name));
    $("label").parentNode.classList.toggle("long", label().name.length > LONG_NAME);
    $("right").ariaPressed = given === label().cell;
    $("no-class").ariaPressed = given === noClass;
    if ($("suggestion")) {
      $("suggestion").disabled = !suggestion();
      $("suggestion").ariaPressed = suggestion()?.cell === given;
      $("suggested").replaceChildren(...breakable(suggestion()?.name ?? ""));
    }
  }

  function drawClasses() {
    const found = find(classes, query());
    matches = found.slice(0, LISTED_CLASSES);
    active = 0;
    const buttons = matches.map((each) => {
      const digit = digits.has(each) && !query() ? [element("kbd", "", digits.get(each))] : [];
      const button = element("button", "", ...digit, element("bdi", "", ...breakable(each.name)));
      button.onclick = (event) => answer(event, each.cell);
      return Object.assign(button, { tabIndex: -1, ariaPressed: each.cell === given });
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

  // What a key does, or nothing to leave it to the browser.
  function actionOf(event) {
    if (event.target === $("search") || query()) {
      return {
        Enter: () => query() && answer(event, matches[active]?.cell),
        Escape: leaveSearch,
        ArrowDown: () => query() && highlight(active + 1),
        ArrowUp: () => query() && highlight(active - 1),
      }[event.key];
    }
    for (const [each, digit] of digits) if (digit === event.key) return () => answer(event, each.cell);
    return {
      Enter: () => answer(event, label().cell),
      " ": () => answer(event, suggestion()?.cell),
      [noClassKey]: () => answer(event, noClass),
      [searchKey]: () => $("search").focus(),
    }[event.key];
  }

  function onKey(event) {
    if (!row || event.isComposing) return;
    const command = (event.ctrlKey || event.metaKey) && !event.getModifierState("AltGraph");
    const action = command || event.altKey ? undefined : actionOf(event);
    if (action) {
      event.preventDefault();
      action();
    } else if (!command && /^(.|Dead|Process)$/u.test(event.key)) {
      $("search").focus(); // which then gets the character
    }
  }

  $("right").onclick = (event) => answer(event, label().cell);
  $("no-class").onclick = (event) => answer(event, noClass);
  Object.assign($("no-class").querySelector("kbd"), { textContent: noClassKey, hidden: !noClassKey });
  $("suggestion")?.addEventListener("click", (event) => answer(event, suggestion().cell));
  const invitation = $("search").placeholder;
  $("search").oninput = drawClasses;
  $("search").onfocus = () => ($("search").placeholder = "Type a class, or press Esc");
  $("search").onblur = () => ($("search").placeholder = invitation);
  addEventListener("mousedown", (event) => event.target.closest("button") && event.preventDefault()); // keeps the focus

  return { show, onKey, isMeant, nameOf, isSearching: () => Boolean(query()) };
}
