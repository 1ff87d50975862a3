// JSON in which whole numbers above 2^53, such as seeds, stay exact as BigInts.

const LONG_INTEGER = /(?:^|[:,[\s])-?\d{16,}(?![\d.eE])/;

export function parse(text) {
  // A reviver makes parsing several times slower, and few documents need one.
  if (!LONG_INTEGER.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, { source = "" } = {}) =>
    /^-?\d+$/.test(source) && !Number.isSafeInteger(value) ? BigInt(source) : value,
  );
}

export function stringify(value) {
  return JSON.stringify(value, (_, item) =>
    typeof item === "bigint" ? JSON.rawJSON(`${item}`) : item,
  );
}
