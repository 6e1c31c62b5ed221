import { PrismaPg } from "@prisma/adapter-pg";
import { PrismaClient } from "@prisma/client";

/**
 * @param {string} url
 * @returns {import("./store.js").Store}
 */
export function open(url) {
  const prisma = new PrismaClient({
    adapter: new PrismaPg({ connectionString: url, max: 16 }),
    // The defaults of two and five seconds are too short for a machine that is busy with other tests.
    transactionOptions: { maxWait: 60_000, timeout: 60_000 },
  });
  /** @type {(db: Pick<PrismaClient, "order">) => import("./store.js").Store["write"]} */
  const writer = (db) => async (customer, item) => Number((await db.order.create({ data: { customer, item } })).id);
  return {
    database: prisma,
    write: writer(prisma),
    sql: async (text) => prisma.$executeRawUnsafe(text),
    transaction: (work, options) =>
      prisma.$transaction((tx) => work(writer(tx)), options?.isSerializable ? { isolationLevel: "Serializable" } : {}),
    close: () => prisma.$disconnect(),
  };
}
