import pg from "pg";

/**
 * @param {string} url
 * @returns {import("./store.js").Store}
 */
export function open(url) {
  const pool = new pg.Pool({ connectionString: url, max: 16 });
  pool.on("error", (error) => process.emitWarning(error));
  /** @type {(db: pg.Pool | pg.PoolClient) => import("./store.js").Store["write"]} */
  const writer = (db) => async (customer, item) => {
    const { rows } = await db.query("insert into orders (customer, item) values ($1, $2) returning id", [
      customer,
      item,
    ]);
    return Number(rows[0].id);
  };
  return {
    database: pool,
    write: writer(pool),
    sql: (text) => pool.query(text),
    async transaction(work, options) {
      const client = await pool.connect();
      try {
        await client.query(options?.isSerializable ? "BEGIN ISOLATION LEVEL SERIALIZABLE" : "BEGIN");
        await work(writer(client));
        await client.query("COMMIT");
      } catch (error) {
        await client.query("ROLLBACK");
        throw error;
      } finally {
        client.release();
      }
    },
    close: () => pool.end(),
  };
}
