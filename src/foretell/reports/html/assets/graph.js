// What the user does to the graph: fold, select, search, and move by keyboard.

const FIRST_VIEW_ITEMS = 36;
const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

// The group stays where it is on the screen, while the rest makes room.
function toggle(group) {
  if (!isGroup(group)) return;
  const corner = ({ x, y, width, height }) => [x - width / 2, y - height / 2];
  const [x, y] = corner(drawn.get(group));
  setUnfolded(group, !unfolded.has(group));
  drawGraph();
  const [newX, newY] = corner(drawn.get(group));
  moveView(view.x + (x - newX) * view.scale, view.y + (y - newY) * view.scale);
  bringIntoView(drawn.get(group));
}

// Unfolds down to the largest item that is wholly selected, on the way to the costliest node.
function revealSelection() {
  const { members, held } = selection;
  if (!members.length) return markSelection();
  const [first] = heaviest(members, 1);
  const full = (group) => group !== root && held[group] === sizes[group];
  const target = selection.item ?? ancestors(first).findLast(full) ?? first;
  for (const group of ancestors(target)) setUnfolded(group, true);
  drawGraph();
  bringIntoView(drawn.get(target));
}

function cursor() {
  const { item, members } = selection;
  return members.length ? visibleFor(item ?? heaviest(members, 1)[0]) : null;
}

const cards = () => [...drawn.keys()].filter((item) => !unfolded.has(item));

function step([dx, dy]) {
  const anchor = (box) => [box.x, box.y - box.height / 2];
  const from = drawn.get(cursor());
  let best = from ? null : heaviest(cards(), 1)[0];
  let least = Infinity;
  for (const item of from ? cards() : []) {
    const [x, y] = anchor(drawn.get(item)).map((value, axis) => value - anchor(from)[axis]);
    const ahead = x * dx + y * dy;
    const distance = ahead + (dx ? 3 * Math.abs(y) : Math.abs(x) / 4);
    if (ahead > 1 && distance < least) [best, least] = [item, distance];
  }
  if (best == null) return;
  selectItem(best, "graph");
  bringIntoView(drawn.get(best));
}

function foldAroundCursor() {
  const item = cursor() ?? root;
  const group = unfolded.has(item) ? item : parents[item];
  if (group === root || item === root) return;
  toggle(group);
  selectItem(group, "graph");
}

function onGraphKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const direction = DIRECTIONS[event.key];
  const action = {
    Enter: () => cursor() !== null && toggle(cursor()),
    Backspace: foldAroundCursor,
    "+": () => zoom(1.25),
    "=": () => zoom(1.25),
    "-": () => zoom(0.8),
    0: fit,
  }[event.key];
  if (action) action();
  else if (!direction) return;
  else if (event.shiftKey) moveView(view.x - 60 * direction[0], view.y - 60 * direction[1]);
  else step(direction);
  event.preventDefault();
}

function startSearch() {
  const [input, status] = [byId("search"), byId("matches")];
  let [texts, found, at, timer] = [null, [], -1, 0];
  const find = () => {
    timer = clearTimeout(timer);
    const query = input.value.trim().toLowerCase();
    texts ??= everyNode.map((x) => `${nodes.name[x]}\n${nodes.op[x]}\n${labels[x]}`.toLowerCase());
    [found, at] = [query ? heaviest(everyNode.filter((x) => texts[x].includes(query))) : [], -1];
    status.textContent = query && `${whole(found.length)} found`;
    select(found, `Matches of “${input.value}”`, "graph", null);
  };
  input.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(find, 120);
  });
  input.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    if (timer) find();
    if (!found.length) return;
    at = (event.shiftKey ? Math.max(at, 0) + found.length - 1 : at + 1) % found.length;
    status.textContent = `${at + 1} of ${whole(found.length)}`;
    selectItem(found[at], "search");
  });
}

function startControls() {
  const heats = nodes.actual
    ? { "Actual time": spent, "Forecast time": forecast }
    : { Time: spent };
  heats.Memory = largest;
  byId("heat").append(...Object.keys(heats).map((name) => html("option", {}, name)));
  byId("heat").onchange = (event) => {
    heatValues = heats[event.target.value];
    drawGraph();
  };
  canvas.classList.add("show-critical");
  byId("critical").onclick = (event) =>
    event.target.setAttribute("aria-pressed", canvas.classList.toggle("show-critical"));
  byId("fold").onclick = () => {
    for (const group of [...unfolded]) setUnfolded(group, false);
    drawGraph();
    fit();
  };
}

// A plan opens on the loops that hold most of its time. Any graph opens on more than a box or two.
function unfoldAtFirst() {
  let shown = children[root].length;
  for (let group = root; ;) {
    [group] = heaviest(children[group].filter(isGroup), 1);
    if (group === undefined) return;
    const dominates = data.source && shareOf(spent, group) > 0.5 && children[group].some(isGroup);
    if (shown > 3 && !(dominates && shown + children[group].length <= FIRST_VIEW_ITEMS)) return;
    setUnfolded(group, true);
    shown += children[group].length - 1;
  }
}

function startGraph() {
  const itemAt = (event) => Number(event.target.closest(".item")?.dataset.item ?? NaN);
  const onHandle = (event) => event.target.matches(".handle");
  canvas.addEventListener("click", (event) => {
    const item = itemAt(event);
    if (Number.isNaN(item) || event.detail > 1) return;
    selectItem(item, "graph");
    if (onHandle(event)) toggle(item);
  });
  canvas.addEventListener("dblclick", (event) => onHandle(event) || toggle(itemAt(event)));
  canvas.addEventListener("keydown", onGraphKey);
  watchers.push((origin) => (origin === "graph" ? markSelection() : revealSelection()));
  startViewport();
  startSearch();
  startControls();
  unfoldAtFirst();
  drawGraph();
  const scale = scaleToFit(layoutOf(root));
  if (scale > 0.65 || !nodeCount) fit();
  else centreInFrame(drawn.get(heaviest(cards(), 1)[0]), READABLE_SCALE);
}
