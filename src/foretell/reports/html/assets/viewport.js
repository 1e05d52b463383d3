// Pan and zoom of the graph.

const canvas = byId("canvas");
const scene = byId("scene");
const view = { x: 0, y: 0, scale: 1 };
const READABLE_SCALE = 0.8;

function moveView(x, y, scale = view.scale) {
  Object.assign(view, { x, y, scale });
  scene.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
}

function zoom(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
  const scale = clamped(view.scale * factor, 0.02, 3);
  const ratio = scale / view.scale;
  moveView(x - (x - view.x) * ratio, y - (y - view.y) * ratio, scale);
}

function scaleToFit(box) {
  const room = (outer, inner) => Math.max(outer - 24, 1) / Math.max(inner, 1);
  return Math.min(1, room(canvas.clientWidth, box.width), room(canvas.clientHeight, box.height));
}

// Centres on a box, but shows no more empty space than it must.
function centreOn(box, scale) {
  const all = layoutOf(root);
  const offset = (room, centre, extent) =>
    extent * scale <= room - 24
      ? (room - extent * scale) / 2
      : clamped(room / 2 - centre * scale, room - 12 - extent * scale, 12);
  const x = offset(canvas.clientWidth, box.x, all.width);
  moveView(x, offset(canvas.clientHeight, box.y, all.height), scale);
}

function fit() {
  const { width, height } = layoutOf(root);
  centreOn({ x: width / 2, y: height / 2 }, scaleToFit({ width, height }));
}

// Centres on a card, or on the frame around it along each axis on which that fits.
function centreInFrame(box, scale) {
  const frame = drawn.get(parents[box.item]) ?? box;
  const x = frame.width * scale <= canvas.clientWidth ? frame.x : box.x;
  centreOn({ x, y: frame.height * scale <= canvas.clientHeight ? frame.y : box.y }, scale);
}

function bringIntoView(box) {
  const scale = Math.max(0.4, Math.min(Math.max(view.scale, READABLE_SCALE), scaleToFit(box)));
  const inside = (centre, extent, shift, room) =>
    Math.abs(centre * scale + shift - room / 2) <= (room - extent * scale) / 2;
  const shown =
    scale === view.scale &&
    inside(box.x, box.width, view.x, canvas.clientWidth) &&
    inside(box.y, box.height, view.y, canvas.clientHeight);
  if (!shown) centreInFrame(box, scale);
}

function startViewport() {
  let grip = null;
  canvas.addEventListener("pointerdown", (event) => {
    grip = { x: event.clientX, y: event.clientY, from: { ...view } };
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!grip || !event.buttons) return;
    const [dx, dy] = [event.clientX - grip.x, event.clientY - grip.y];
    // Capturing the pointer also keeps the end of a drag from clicking a card.
    if (Math.hypot(dx, dy) > 4) canvas.setPointerCapture(event.pointerId);
    if (canvas.hasPointerCapture(event.pointerId)) moveView(grip.from.x + dx, grip.from.y + dy);
  });
  canvas.addEventListener("pointerup", () => (grip = null));
  const onWheel = (event) => {
    const zooms = event.ctrlKey || event.metaKey;
    if (!zooms && document.activeElement !== canvas) return; // let the page scroll past
    event.preventDefault();
    const { left, top } = canvas.getBoundingClientRect();
    const factor = Math.exp(-clamped(event.deltaY, -30, 30) / 120);
    if (zooms) zoom(factor, event.clientX - left, event.clientY - top);
    else moveView(view.x - event.deltaX, view.y - event.deltaY);
  };
  canvas.addEventListener("wheel", onWheel, { passive: false });
  byId("zoom-in").onclick = () => zoom(1.25);
  byId("zoom-out").onclick = () => zoom(0.8);
  byId("fit").onclick = fit;
}
