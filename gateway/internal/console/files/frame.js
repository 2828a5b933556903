// The whole page is a function of the URL and of the data that has come. Whatever changes either asks for a frame.

let draw = () => {};
let isDue = false;

/** @param {() => void} drawAll */
export function onFrame(drawAll) {
  draw = drawAll;
  redraw();
}

/** Draws once, however many changes come together. */
export function redraw() {
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    keepingPlace(draw);
  });
}

/**
 * A browser drops the focus and the selection of an element that is moved, as when a list changes its order.
 * @param {() => void} change
 */
function keepingPlace(change) {
  const focused = document.activeElement;
  const selection = getSelection();
  const { anchorNode, anchorOffset = 0, focusNode, focusOffset = 0, isCollapsed } = selection ?? {};
  change();
  if (focused instanceof HTMLElement && focused.isConnected && document.activeElement === document.body) {
    focused.focus({ preventScroll: true });
  }
  if (!selection || isCollapsed || !anchorNode?.isConnected || !focusNode?.isConnected) return;
  const isIntact =
    selection.anchorNode === anchorNode &&
    selection.anchorOffset === anchorOffset &&
    selection.focusNode === focusNode &&
    selection.focusOffset === focusOffset;
  if (!isIntact) {
    selection.setBaseAndExtent(anchorNode, within(anchorNode, anchorOffset), focusNode, within(focusNode, focusOffset));
  }
}

/** @type {(node: Node, offset: number) => number} */
const within = (node, offset) => Math.min(offset, node instanceof CharacterData ? node.length : node.childNodes.length);

/**
 * Tells whether the user has the focus or a selection in an element.
 * @param {Element | null} element
 */
export function isInUse(element) {
  const selection = getSelection();
  const isSelected = element && selection && !selection.isCollapsed && selection.containsNode(element, true);
  return Boolean(isSelected || element?.contains(document.activeElement));
}
