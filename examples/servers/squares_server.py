"""A stand-in for a robot's policy, for `squares`. Run it where vla-eval or openpi-client is.

python examples/servers/squares_server.py vla-eval 8000
python examples/servers/squares_server.py openpi 8000
"""

import sys
import traceback

import numpy as np

CHANNELS = {"red": 0, "green": 1, "blue": 2}
SPEED = 0.04
HORIZON = 8


def plan(image, state, instruction, noise=0.3):
    """A chunk of actions `[HORIZON, 2]` towards the square that the instruction names."""
    channel = CHANNELS[instruction.split()[-2]]
    goal = np.argwhere(image[:, :, channel]).mean(axis=0) / len(image)
    path = np.clip((goal - state) / SPEED, -np.c_[: HORIZON + 1], np.c_[: HORIZON + 1])
    actions = np.diff(path, axis=0) + np.random.default_rng().normal(0, noise, (HORIZON, 2))
    return actions.astype(np.float32)


def vla_eval_model(policy, **options):
    from vla_eval.model_servers import PredictModelServer

    class Model(PredictModelServer):
        def predict_batch(self, observations, contexts):
            return [
                {"actions": policy(o["images"]["image"], o["states"], o["task_description"])}
                for o in observations
            ]

    return Model(**options)


def openpi_handler(policy):
    """openpi's own server is not a package. This speaks its protocol, with its client's codec."""
    from openpi_client import msgpack_numpy

    def handle(socket):
        socket.send(msgpack_numpy.packb({"model": "squares"}))
        for data in socket:
            try:
                seen = msgpack_numpy.unpackb(data)
                actions = policy(
                    seen["observation/image"], seen["observation/state"], seen["prompt"]
                )
            except Exception:
                socket.send(traceback.format_exc())
                socket.close(1011)
                return
            socket.send(msgpack_numpy.packb({"actions": actions}))

    return handle


if __name__ == "__main__":
    port = int(sys.argv[2])
    if sys.argv[1] == "openpi":
        from websockets.sync.server import serve

        serve(openpi_handler(plan), "127.0.0.1", port, max_size=None).serve_forever()
    else:
        from vla_eval.model_servers.serve import serve

        serve(vla_eval_model(plan, chunk_size=5, max_batch_size=16), "127.0.0.1", port)
