// A client in another language: it lists the environments, reads one's spaces, and plays an
// episode with random legal moves. It needs only Node 18 or later.
//
//     node examples/play.mjs [ENV [OPPONENT]]

const url = process.env.SCRIMMAGE_URL ?? "http://127.0.0.1:7860";
const token = process.env.SCRIMMAGE_TOKEN;
const [env = "connect4", opponent] = process.argv.slice(2);

async function call(method, path, body) {
  const headers = { "Content-Type": "application/json" };
  if (token) headers.Authorization = `Bearer ${token}`;
  const response = await fetch(url + path, { method, headers, body: JSON.stringify(body) });
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error.message);
  return reply;
}

function randomAction(space, mask) {
  const legal = [...Array(space.n).keys()].filter((index) => mask?.[index] ?? true);
  return space.start + legal[Math.floor(Math.random() * legal.length)];
}

async function play(session) {
  const path = `/v1/sessions/${session.id}`;
  let position = await call("POST", `${path}/reset`, {});
  while (!position.terminated && !position.truncated) {
    const action = randomAction(session.action_space, position.action_mask);
    // With `seq`, a step is safe to send again: it is applied once.
    position = await call("POST", `${path}/step`, { action, seq: position.seq + 1 });
  }
  return position;
}

async function main() {
  const { envs } = await call("GET", "/v1/envs");
  const playable = envs.filter((entry) => !entry.missing).map((entry) => entry.id);
  console.log(`Environments: ${playable.join(", ")}`);

  const { sides } = await call("GET", `/v1/envs/${encodeURIComponent(env.replaceAll("/", "~"))}`);
  for (const { name, observation_space, action_space } of sides) {
    console.log(`Side ${name} sees ${JSON.stringify(observation_space)}`);
    console.log(`Side ${name} plays ${JSON.stringify(action_space)}`);
  }
  if (sides[0].action_space.type !== "Discrete" || sides[0].seats.length > 1) {
    throw new Error("This example plays only one seat with Discrete actions.");
  }

  const session = await call("POST", "/v1/sessions", { env, opponent });
  try {
    const last = await play(session);
    console.log(`Return ${last.return} after ${last.length} steps: ${last.reason}`);
  } finally {
    const { episodes_done } = await call("DELETE", `/v1/sessions/${session.id}`);
    console.log(`Episodes graded: ${episodes_done}`);
  }
}

main().catch((error) => {
  console.error(`Error: ${error.message}`);
  process.exitCode = 1;
});
