// Usage: throttle.js ioredis|redis PORT PASSWORD. Prints the replies to a pipeline, as JSON.
const [library, port, password] = process.argv.slice(2);
const words = ["CL.THROTTLE", "k", "1", "1", "1000"];
const host = "127.0.0.1";

async function connect() {
  if (library === "ioredis") {
    const client = new (require("ioredis"))({ host, port, password });
    return { client, send: (command) => client.call(...command) };
  }
  const client = require("redis").createClient({ socket: { host, port }, password });
  await client.connect();
  return { client, send: (command) => client.sendCommand(command) };
}

connect().then(async ({ client, send }) => {
  const replies = await Promise.all([send(words), send(words), send(words)]);
  console.log(JSON.stringify([replies.map(([limited]) => limited), await client.del("k")]));
  await client.quit();
});
