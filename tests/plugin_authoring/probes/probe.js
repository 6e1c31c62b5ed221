/**
 * Makes a plugin print what it can see of the world, and then fail if it is asked to.
 * @param {string} request
 */
export function probe(request) {
  if (request.includes("show-the-world")) {
    console.log(`time=${Date.now()}`);
    console.error(`random=${crypto.randomUUID()} ${Math.random()}`);
  }
  if (request.includes("then-fail")) throw new Error("asked to fail");
}
