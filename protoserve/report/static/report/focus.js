/* Keeps the keyboard's focus in its place, when a redrawing removes, hides or disables what had it. */
(() => {
  /** @param {HTMLElement} node */
  const canHoldFocus = (node) => node.isConnected && !node.matches(":disabled") && node.checkVisibility();

  /** It goes to whatever has taken the same id, or else to the nearest of its boxes. @param {HTMLElement} page */
  protoserveReport.keepFocusIn = (page) => {
    /** @type {HTMLElement[]} What had the focus last, and the boxes around it. */
    let chain = [];
    page.addEventListener("focusin", (event) => {
      chain = /** @type {HTMLElement[]} */ (event.composedPath().filter((node) => node instanceof HTMLElement));
    });

    function restore() {
      const [last, ...boxes] = chain;
      if (!last || canHoldFocus(last) || !page.isConnected) return;
      if (document.activeElement !== last && document.activeElement !== document.body) return;
      const twin = document.getElementById(last.id);
      const heir = twin && canHoldFocus(twin) ? twin : boxes.find(canHoldFocus);
      if (!heir) return;
      if (heir.tabIndex < 0) heir.tabIndex = -1; // a plain box takes the focus only once this is set
      heir.focus({ preventScroll: true });
    }

    new MutationObserver(restore).observe(page, {
      subtree: true,
      childList: true,
      attributeFilter: ["disabled", "hidden"],
    });
  };
})();
