// The API's description of its requests, from which forms take their options and help.

import { get } from "./api.js";

let described;

/** The options of a model, as `{name, help, fallback, kinds}`. `kinds` are the schemas it allows. */
export async function optionsOf(model, signal) {
  const { schemas } = (described ??= await get("openapi.json", {}, signal)).components;
  const resolved = (schema) =>
    schema.$ref
      ? resolved(schemas[schema.$ref.split("/").at(-1)])
      : (schema.anyOf?.flatMap(resolved) ?? [schema]);
  return Object.entries(schemas[model].properties).map(([name, schema]) => ({
    name,
    help: schema.description,
    fallback: schema.default,
    kinds: resolved(schema).filter(({ type }) => type !== "null"),
  }));
}
