// One array of two or more dimensions as an image, with a readout of the element under the pointer or the arrow keys.

import { h } from "./dom.js";
import { extremes, imageOf, numberOf } from "./paint.js";

class Frame extends HTMLElement {
  #frame;
  #place = [0, 0];
  #readout = h("p.muted");

  set frame(frame) {
    this.#frame = frame;
    if (this.isConnected) this.connectedCallback();
  }

  connectedCallback() {
    const { values, rows, unit } = this.#frame;
    const numbers = values.map(numberOf);
    const shades = extremes(numbers);
    const canvas = imageOf(numbers, values.length / rows, shades);
    const hadFocus = this.contains(document.activeElement);
    Object.assign(canvas, { tabIndex: 0, ariaLabel: "Frame" });
    canvas.onpointermove = canvas.onpointerdown = ({ offsetX, offsetY }) => {
      const scale = Math.min(canvas.clientWidth / canvas.width, canvas.clientHeight / canvas.height);
      const fromCentre = (offset, outer, inner) => Math.floor((offset - outer / 2) / scale + inner / 2);
      this.#read(fromCentre(offsetY, canvas.clientHeight, canvas.height), fromCentre(offsetX, canvas.clientWidth, canvas.width));
    };
    canvas.onkeydown = (event) => {
      const step = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
      if (!step) return;
      event.preventDefault();
      this.#read(this.#place[0] + step[0], this.#place[1] + step[1]);
    };
    const scale = shades[0] <= shades[1] ? `Dark blue is ${shades[0]}, and yellow is ${shades[1]} ${unit}` : "It has no numbers";
    this.replaceChildren(canvas, this.#readout, h("p.muted", `${scale.trim()}.`));
    if (hadFocus) canvas.focus({ preventScroll: true });
    this.#read(...this.#place);
  }

  #read(row, column) {
    const { values, rows, unit } = this.#frame;
    const columns = values.length / rows;
    this.#place = [Math.min(Math.max(row, 0), rows - 1), Math.min(Math.max(column, 0), columns - 1)];
    this.#readout.textContent = `Row ${this.#place[0]}, column ${this.#place[1]}: ${values[this.#place[0] * columns + this.#place[1]]} ${unit}`;
  }
}

customElements.define("frame-image", Frame);

export const frameImage = (frame) => h("frame-image", { frame });
