// A tile server's pictures under the map, if the coordinator names one.

import { el, show } from "../dom.js";
import { known } from "../status.js";
import { WORLD_SIDE } from "./projection.js";

/** @import { Atlas } from "./atlas.js" */

const TILE_PIXELS = 256;
/** Few servers have finer tiles. */
const LAST_ZOOM = 18;
/** While the user zooms, the tiles that are there stretch. New ones are asked for once the zoom has rested so long. */
const SETTLE_MS = 150;

/** @typedef {{zoom: number, column: number, row: number, image: HTMLImageElement}} Tile */

/** @param {string} template @param {number} zoom @param {number} column @param {number} row */
function addressOf(template, zoom, column, row) {
  const side = 2 ** zoom;
  /** @type {Record<string, number | string>} */
  const values = {
    z: zoom,
    x: ((column % side) + side) % side,
    y: row,
    "-y": side - 1 - row,
    r: devicePixelRatio > 1 ? "@2x" : "",
  };
  return template.replace(/\{([^}]*)\}/g, (_, name) => String(values[name]));
}

export class Streets {
  tiles = el("div", { class: "streets", "aria-hidden": "true" });
  credit = el("small", { class: "credit", hidden: true });
  #atlas;
  /** By zoom, column and row. @type {Map<string, Tile>} */
  #shown = new Map();
  #scale = 0;
  #scaledAt = 0;

  /** @param {Atlas} atlas */
  constructor(atlas) {
    this.#atlas = atlas;
  }

  update() {
    const atlas = this.#atlas;
    const streets = known.status?.streets;
    this.tiles.hidden = this.credit.hidden = !streets || !atlas.isPlaced;
    if (!streets || !atlas.isPlaced) return;
    if (atlas.scale !== this.#scale) {
      this.#scale = atlas.scale;
      this.#scaledAt = performance.now();
      setTimeout(() => atlas.redraw(), SETTLE_MS + 10);
    }
    if (performance.now() - this.#scaledAt >= SETTLE_MS) {
      const wanted = this.#request(streets.template);
      const isLoaded = wanted.every(({ image }) => image.complete);
      this.#dropOthers(wanted, isLoaded);
      const hasFailed = isLoaded && wanted.length > 0 && wanted.every(({ image }) => !image.naturalWidth);
      show(this.credit, hasFailed ? "The tile server gives no streets here" : streets.attribution);
    }
    for (const tile of this.#shown.values()) this.#position(tile);
  }

  /** The tiles that cover the view. Those that are new begin to load. @param {string} template */
  #request(template) {
    const ideal = Math.round(Math.log2((this.#atlas.scale * WORLD_SIDE) / TILE_PIXELS));
    const zoom = Math.max(0, Math.min(LAST_ZOOM, ideal));
    const [west, north, east, south] = this.#atlas.view().map((at) => Math.floor((at / WORLD_SIDE + 0.5) * 2 ** zoom));
    const wanted = [];
    for (let row = Math.max(north, 0); row <= Math.min(south, 2 ** zoom - 1); row++) {
      for (let column = west; column <= east; column++) {
        const key = `${zoom}/${column}/${row}`;
        const tile = this.#shown.get(key) ?? {
          zoom,
          column,
          row,
          image: this.#load(addressOf(template, zoom, column, row)),
        };
        this.#shown.set(key, tile);
        wanted.push(tile);
      }
    }
    return wanted;
  }

  /** @param {string} address */
  #load(address) {
    const redraw = () => this.#atlas.redraw();
    // Public servers want to know which site asks, and need not know more.
    const image = el("img", { alt: "", referrerpolicy: "origin", src: address, onload: redraw, onerror: redraw });
    this.tiles.append(image);
    return image;
  }

  /** Tiles of another zoom stay until those that are wanted have come. @param {Tile[]} wanted @param {boolean} isLoaded */
  #dropOthers(wanted, isLoaded) {
    for (const [key, tile] of this.#shown) {
      const standsIn = !isLoaded && tile.zoom !== wanted[0].zoom && tile.image.complete;
      if (wanted.includes(tile) || standsIn) continue;
      tile.image.remove();
      this.#shown.delete(key);
    }
  }

  /** Its edges are whole pixels, which leaves no seams. @param {Tile} tile */
  #position({ zoom, column, row, image }) {
    const edge = (/** @type {number} */ index) => (index / 2 ** zoom - 0.5) * WORLD_SIDE;
    const [left, top] = this.#atlas.toScreen([edge(column), edge(row)]).map(Math.round);
    const [right, bottom] = this.#atlas.toScreen([edge(column + 1), edge(row + 1)]).map(Math.round);
    const size = { width: `${right - left}px`, height: `${bottom - top}px` };
    Object.assign(image.style, { left: `${left}px`, top: `${top}px`, ...size });
  }
}
