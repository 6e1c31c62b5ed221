import { drizzle } from "drizzle-orm/node-postgres";
import { bigserial, pgTable, text } from "drizzle-orm/pg-core";

const orders = pgTable("orders", {
  id: bigserial({ mode: "number" }).primaryKey(),
  customer: text().notNull(),
  item: text().notNull(),
});

/**
 * @param {string} url
 * @returns {import("./store.js").Store}
 */
export function open(url) {
  const db = drizzle({ connection: { connectionString: url, max: 16 } });
  db.$client.on("error", (error) => process.emitWarning(error));
  /** @type {(session: Pick<typeof db, "insert">) => import("./store.js").Store["write"]} */
  const writer = (session) => async (customer, item) => {
    const [{ id }] = await session.insert(orders).values({ customer, item }).returning({ id: orders.id });
    return id;
  };
  return {
    database: db,
    write: writer(db),
    sql: async (statement) => db.execute(statement),
    transaction: (work, options) =>
      db.transaction(
        (tx) => work(writer(tx)),
        options?.isSerializable ? { isolationLevel: "serializable" } : undefined,
      ),
    close: () => db.$client.end(),
  };
}
