// A picture is [width, height, palette, pixels]. The pixels are as the worker compressed them, so
// the server spends nothing on image formats.
import tables from "./palettes.js";

const grays = Array.from({ length: 256 }, (_, shade) => [shade, shade, shade]);
const packed = (colours) => new Uint32Array(Uint8Array.from(colours.flatMap((c) => [...c, 255])).buffer);
const PALETTES = { ntsc: packed(tables.ntsc), pal: packed(tables.pal), gray: packed(grays) };
const SIZE_BYTES = 4;
const SHORTEST_MATCH = 4;

/** One LZ4 block, after the four bytes of its size, from a string of bytes. */
function decompress(block, size) {
  const out = new Uint8Array(size);
  let from = SIZE_BYTES;
  let to = 0;
  const next = () => block.charCodeAt(from++);
  const length = (nibble) => {
    for (let more = nibble === 15 ? 255 : 0; more === 255; ) nibble += more = next();
    return nibble;
  };
  while (from < block.length) {
    const token = next();
    for (let left = length(token >> 4); left > 0; left--) out[to++] = next();
    if (from >= block.length) break;
    const back = next() | (next() << 8);
    for (const end = to + length(token & 15) + SHORTEST_MATCH; to < end; to++) out[to] = out[to - back];
  }
  return out;
}

const images = new Map();

/** Draw a picture with its top left corner at (x, y). */
export function draw(canvas, [width, height, palette, pixels], x, y) {
  const size = `${width}x${height}`;
  if (!images.has(size)) images.set(size, new ImageData(width, height));
  const image = images.get(size);
  const count = width * height;
  const bytes = decompress(atob(pixels), palette === "rgb" ? 3 * count : count);
  if (palette === "rgb") {
    for (let i = 0; i < 4 * count; i++) image.data[i] = i % 4 === 3 ? 255 : bytes[i - (i >> 2)];
  } else {
    const [words, colours] = [new Uint32Array(image.data.buffer), PALETTES[palette]];
    for (let i = 0; i < count; i++) words[i] = colours[bytes[i]];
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
