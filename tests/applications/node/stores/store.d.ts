/** How the shop reaches its database. Each stack does these in its own usual way, and knows nothing of canonhost. */
export interface Store {
  database: object;
  /** Gives the new order's id. */
  write(customer: string, item: string): Promise<number>;
  sql(text: string): Promise<unknown>;
  /** Commits if `work` returns, and rolls back if it throws. */
  transaction(
    work: (write: Store["write"]) => Promise<unknown>,
    options?: { isSerializable: boolean },
  ): Promise<unknown>;
  close(): Promise<void>;
}
