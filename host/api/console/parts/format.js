// Numbers and times as text. Times are in UTC, as they are in the host's logs.

/** @param {number} count */
export const number = (count) => count.toLocaleString("en");

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} ms */
export const time = (ms) => new Date(ms).toJSON()?.replace("T", " ").slice(0, -".000Z".length) ?? "far in the future";

/** @param {number} ms */
export const clock = (ms) => time(ms).slice(-"00:00:00".length);
