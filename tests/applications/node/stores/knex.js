import createKnex from "knex";

/**
 * @param {string} url
 * @returns {import("./store.js").Store}
 */
export function open(url) {
  const knex = createKnex({ client: "pg", connection: url, pool: { min: 0, max: 16 } });
  /** @type {(db: import("knex").Knex) => import("./store.js").Store["write"]} */
  const writer = (db) => async (customer, item) => {
    const [{ id }] = await db("orders").insert({ customer, item }).returning("id");
    return Number(id);
  };
  return {
    database: knex,
    write: writer(knex),
    sql: async (text) => knex.raw(text),
    transaction: async (work, options) =>
      knex.transaction((trx) => work(writer(trx)), options?.isSerializable ? { isolationLevel: "serializable" } : {}),
    close: () => knex.destroy(),
  };
}
