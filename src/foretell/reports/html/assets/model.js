// The report's data, and what is selected and unfolded.
// An item is a node (its index is below nodeCount) or a group of items; the first group is the root.

const data = JSON.parse(byId("data").textContent);
const { nodes, edges } = data;
const { parents, labels } = data.tree;
const nodeCount = nodes.name.length;
const root = nodeCount;
const isGroup = (item) => item >= nodeCount;
const everyNode = Array.from(nodes.name.keys());

const children = parents.map((_, item) => (isGroup(item) ? [] : null));
parents.forEach((parent, item) => item !== root && children[parent].push(item));

function ancestors(item) {
  const found = [];
  while (item !== root) found.push((item = parents[item]));
  return found;
}

// A figure for every item, from one for each node. Groups are listed after their parents.
function gathered(values, combine = (a, b) => a + b) {
  const totals = new Float64Array(parents.length);
  const add = (item) => (totals[parents[item]] = combine(totals[parents[item]], totals[item]));
  for (const node of everyNode) {
    totals[node] = values[node] ?? 0;
    add(node);
  }
  for (let group = parents.length - 1; group > root; group--) add(group);
  return totals;
}

function nodesIn(item) {
  const found = [];
  for (const pending = [item]; pending.length;) {
    const next = pending.pop();
    if (isGroup(next)) pending.push(...children[next]);
    else found.push(next);
  }
  return found;
}

function flags(members) {
  const values = new Uint8Array(nodeCount);
  for (const node of members) values[node] = 1;
  return gathered(values);
}

const sizes = flags(everyNode);
const onPath = flags(data.critical);
const unknown = gathered(nodes.seconds.map((seconds) => seconds === null));
const forecast = gathered(nodes.seconds);
const spent = nodes.actual ? gathered(nodes.actual) : forecast;
const largest = gathered(nodes.bytes, Math.max);

const perTrip = gathered(nodes.per_trip ?? []);

// One iteration of a loop of unknown length must not read as the loop's whole time.
function forecastText(seconds, count, unknownCount, perTripCount) {
  if (unknownCount) return "?";
  if (!perTripCount) return duration(seconds);
  return perTripCount === count ? `${duration(seconds)}/iter` : `≥ ${duration(seconds)}`;
}

const measuredText = (seconds) => (seconds ? duration(seconds) : "–");
const timeOf = (item) =>
  nodes.actual
    ? measuredText(spent[item])
    : forecastText(spent[item], sizes[item], unknown[item], perTrip[item]);
const hasTotal = Boolean(nodes.actual) || !(unknown[root] || perTrip[root]);
const shareOf = (values, item) => values[item] / (values[root] || 1);
const titleOf = (item) => (isGroup(item) || data.source ? labels[item] : nodes.name[item]);

function heaviest(items, most, values = spent) {
  return [...items].sort((a, b) => values[b] - values[a]).slice(0, most);
}

const unfolded = new Set([root]);
const visibleFor = (item) => ancestors(item).findLast((group) => !unfolded.has(group)) ?? item;

// `item` is set when the selection is one whole item; `held` counts the selected nodes in each.
let selection = { members: [], title: "", item: null, held: flags([]) };
const watchers = [];

function select(members, title, origin, item = members.length === 1 ? members[0] : null) {
  selection = { members, title, item, held: flags(members) };
  for (const watcher of watchers) watcher(origin);
}

const selectItem = (item, origin) => select(nodesIn(item), titleOf(item), origin, item);
