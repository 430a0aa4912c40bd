// Shows one row and takes an answer to it. It keeps no answers, and knows nothing of the other rows.
// Users' text reaches the page through textContent alone. An answer is a cell of the sheet, or "" for none.
const LISTED_CLASSES = 100;
const SHORT_TEXT = 240;
const CELL_TEXT = 40;
const MANY_CELLS = 4;
const KEYED_CLASSES = 10;
const LONG_NAME = 22;
const TINY_IMAGE = 64;
const DOUBLE_CLICK_MS = 500; // the usual setting of a desktop
const REACTION_MS = 300; // nobody sees a row and chooses a key sooner
const NO_CLASS_KEYS = "-=#~";

const $ = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
const breakable = (name) => name.split(/(?<=_)/).flatMap((word) => [word, element("wbr", "")]);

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
  const cell = text.length <= CELL_TEXT ? "cell" : "";
  return element("figure", `text ${kind} ${cell}`, element("figcaption", "", alone ? "" : content.name), body);
}

// No shortcut is a key that starts a name or a number, unless it is the whole name and every name is a digit.
function shortcutsFor({ kind, choices: classes }) {
  const free = (key) => (kind === "numbers" ? key !== "-" : !classes.some((each) => each.folded.startsWith(key)));
  const digits = new Map();
  if (classes.every((each) => /^\d$/.test(each.name))) {
    for (const each of classes) digits.set(each, each.name);
  } else if (classes.length <= KEYED_CLASSES && [..."0123456789"].every(free)) {
    classes.forEach((each, at) => digits.set(each, String((at + 1) % 10)));
  }
  return { digits, noClassKey: [...NO_CLASS_KEYS].find(free), searchKey: ["/"].find(free) };
}

// `onAnswer` gets the cell of each answer to the row on show.
function makeQuestion(labels, onAnswer) {
  const { noClass, nameOf, words } = labels;
  const { digits, noClassKey, searchKey } = shortcutsFor(labels);
  const isKeyed = labels.kind !== "numbers" && labels.choices.length <= KEYED_CLASSES;
  let row; // none while the question is hidden
  let given = "";
  let draft; // for tags, those that are switched on. They are no answer until Enter
  let matches = [];
  let active = 0;
  let calmSince = 0;

  const query = () => $("search").value.trim();
  const drafted = () => (draft ? labels.cellOf(draft) : row.label);
  const freshDraft = () => labels.tagsOf && new Set(labels.tagsOf(given || row.label));
  const suggestion = () => (row.suggested !== row.label && row.suggested) || undefined;

  // Whether a click or key is meant for what is on show, and is not the tail of the gesture that brought it there.
  // Each attempt starts the wait anew, so a burst of any length counts once.
  function isMeant(event) {
    const waited = event.timeStamp - calmSince;
    calmSince = Math.max(calmSince, event.timeStamp);
    if (event.type === "click") return event.detail < 2 && waited >= DOUBLE_CLICK_MS;
    return !event.repeat && waited >= REACTION_MS;
  }

  const answer = (event, cell) => isMeant(event) && cell && onAnswer(cell);

  function choose(event, choice) {
    if (!draft) return answer(event, choice?.cell);
    if (!choice || event.repeat) return;
    if (!draft.delete(choice)) draft.add(choice);
    drawLabel();
    if (query()) leaveSearch();
    else markChosen();
  }

  // Puts the tags back as they came on show, and tells whether any had been switched.
  function dropDraft() {
    if (!row || !draft || drafted() === labels.cellOf(freshDraft())) return false;
    draft = freshDraft();
    drawLabel();
    drawClasses();
    return true;
  }

  // With no row, it hides the question.
  function show(next, answered, position) {
    [row, given] = [next, answered];
    draft = row && freshDraft();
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
    $("contents").classList.toggle("table", figures.length >= MANY_CELLS);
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
    drawLabel();
    $("no-class").ariaPressed = given === noClass;
    if ($("suggestion")) {
      $("suggestion").disabled = !suggestion();
      $("suggestion").ariaPressed = suggestion() === given;
      $("suggested").replaceChildren(...(!suggestion() ? [] : draft ? changesTo(labels.tagsOf(suggestion())) : breakable(nameOf(suggestion()))));
    }
    if ($("hint")) $("hint").textContent = $("hint").title = row.hint ?? "";
  }

  const chip = (tag, name) => (each) => element(tag, "tag", name, element("bdi", "", ...breakable(each.name)));

  // How some tags differ from the row's own.
  function changesTo(tags) {
    const own = labels.tagsOf(row.label);
    const lacking = (some, others) => some.filter((each) => !others.includes(each));
    return [...lacking(tags, own).map(chip("ins", "+ ")), ...lacking(own, tags).map(chip("del", "− "))];
  }

  function drawLabel() {
    const name = nameOf(row.label);
    const chips = draft ? [...labels.tagsOf(row.label).filter((each) => draft.has(each)).map(chip("span", "")), ...changesTo([...draft])] : [];
    $("label").replaceChildren(...(chips.length ? chips : breakable(name)));
    $("label").parentNode.classList.toggle("long", !draft && name.length > LONG_NAME);
    $("right").ariaPressed = given === drafted();
    $("right").classList.toggle("changed", drafted() !== row.label);
    $("right").lastChild.textContent = drafted() === row.label ? "Label is right" : "Use these tags";
  }

  function markChosen() {
    matches.forEach((each, at) => ($("classes").children[at].ariaPressed = draft ? draft.has(each) : each.cell === given));
  }

  function drawClasses() {
    const first = draft && !isKeyed && !query() ? [...labels.tagsOf(row.label), ...draft] : [];
    const found = [...new Set([...first, ...labels.matching(query())])];
    const inDoubt = labels.kind === "numbers" && found.length > 1;
    matches = found.slice(0, LISTED_CLASSES);
    active = -1;
    const buttons = matches.map((each) => {
      const digit = digits.has(each) && !query() ? [element("kbd", "", digits.get(each))] : [];
      const button = element("button", "", ...digit, element("bdi", "", ...breakable(each.name)));
      return Object.assign(button, { tabIndex: -1, onclick: (event) => choose(event, each) });
    });
    $("classes").replaceChildren(...buttons);
    $("classes").classList.toggle("keyed", isKeyed && !query());
    $("classes").scrollTop = 0;
    markChosen();
    const unlisted = found.length - matches.length;
    const note = unlisted ? `${count(unlisted)} more: type to narrow the list.` : found.length || !query() ? "" : words.unknown;
    $("unlisted").textContent = inDoubt ? "That can be read in two ways. Choose one with ↓, and then press Enter." : note;
    $("unlisted").classList.toggle("caution", inDoubt);
    if (inDoubt) $("classes").scrollIntoView({ block: "nearest" });
    else if (query()) highlight(0);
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
        Enter: () => query() && choose(event, matches[active]),
        Escape: leaveSearch,
        ArrowDown: () => query() && highlight(active + 1),
        ArrowUp: () => query() && highlight(active - 1),
      }[event.key];
    }
    for (const [each, digit] of digits) if (digit === event.key) return () => choose(event, each);
    return {
      Enter: () => answer(event, drafted()),
      " ": () => answer(event, suggestion()),
      Escape: dropDraft,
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

  $("right").onclick = (event) => answer(event, drafted());
  $("no-class").onclick = (event) => answer(event, noClass);
  Object.assign($("no-class").querySelector("kbd"), { textContent: noClassKey, hidden: !noClassKey });
  $("suggestion")?.addEventListener("click", (event) => answer(event, suggestion()));
  $("no-class").lastChild.textContent = words.none;
  Object.assign($("search"), { placeholder: words.invitation, ariaLabel: words.invitation });
  $("search").oninput = drawClasses;
  $("search").onfocus = () => ($("search").placeholder = `Type a ${words.noun}, or press Esc`);
  $("search").onblur = () => ($("search").placeholder = words.invitation);
  addEventListener("mousedown", (event) => event.target.closest("button") && event.preventDefault()); // keeps the focus

  return { show, onKey, isMeant, dropDraft, isSearching: () => Boolean(query()) };
}
