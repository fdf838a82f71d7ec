// A picture is [width, height, palette, pixels]. The pixels are as the worker compressed them, so
// the server spends nothing on image formats.
import tables from "./palettes.js";

const SHADES = Array.from({ length: 256 }, (_, shade) => shade);
const grays = SHADES.map((shade) => [shade, shade, shade]);
const packed = (colours) => new Uint32Array(Uint8Array.from(colours.flatMap((c) => [...c, 255])).buffer);
const PALETTES = { ntsc: packed(tables.ntsc), pal: packed(tables.pal), gray: packed(grays) };
const SIZE_BYTES = 4;
const SHORTEST_MATCH = 4;
const BULK = 32;

/**
 * Expand one LZ4 block, given as a string of bytes, into `out`, each byte looked up in `table`.
 * Nearly all of a screen is repeats, so few bytes are looked up, and the rest is copied in bulk.
 */
function expand(block, table, out) {
  let from = SIZE_BYTES;
  let to = 0;
  const next = () => block.charCodeAt(from++);
  const length = (nibble) => {
    for (let more = nibble === 15 ? 255 : 0; more === 255; ) nibble += more = next();
    return nibble;
  };
  while (from < block.length) {
    const token = next();
    for (let left = length(token >> 4); left > 0; left--) out[to++] = table[next()];
    if (from >= block.length) break;
    const start = to - (next() | (next() << 8));
    const end = to + length(token & 15) + SHORTEST_MATCH;
    if (end - to < BULK) for (let i = start; to < end; ) out[to++] = out[i++];
    while (to < end) {
      // A match may overlap itself, and then doubles with each copy.
      const count = Math.min(to - start, end - to);
      out.copyWithin(to, start, start + count);
      to += count;
    }
  }
  return out;
}

const images = new Map();

/** Draw a picture with its top left corner at (x, y). */
export function draw(canvas, [width, height, palette, pixels], x, y) {
  const size = `${width}x${height}`;
  if (!images.has(size)) images.set(size, new ImageData(width, height));
  const image = images.get(size);
  if (palette === "rgb") {
    const bytes = expand(atob(pixels), SHADES, new Uint8Array(3 * width * height));
    for (let i = 0; i < image.data.length; i++) image.data[i] = i % 4 === 3 ? 255 : bytes[i - (i >> 2)];
  } else {
    expand(atob(pixels), PALETTES[palette], new Uint32Array(image.data.buffer));
  }
  canvas.getContext("2d").putImageData(image, x, y);
}

const shown = new WeakMap();

/** Make a canvas this picture. */
export function show(canvas, picture) {
  const [width, height, , pixels] = picture;
  if (shown.get(canvas) === pixels) return;
  shown.set(canvas, pixels);
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  draw(canvas, picture, 0, 0);
}

export function erase(canvas) {
  shown.delete(canvas);
  canvas.getContext("2d").clearRect(0, 0, canvas.width, canvas.height);
}
