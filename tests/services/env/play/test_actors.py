"""What the driver and its actors promise, on an environment with one seat for each policy."""

import asyncio
import gc
import threading
import weakref

import numpy as np

from scrimmage.services.env.environments.contract import Environment
from scrimmage.services.env.play.batch_driver import BatchDriver, BlockingDriver
from scrimmage.services.env.play.episode_batch import EpisodeBatch
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.environments.specs import EnvSpec, Side
from scrimmage.shared.contracts.jobs.plans import CALLER, RANDOM, Policy
from scrimmage.shared.contracts.messages.batches import InferenceReply
from scrimmage.shared.contracts.policies.language_models import ModelReply
from scrimmage.shared.contracts.policies.names import PolicyKind
from scrimmage.shared.runtime.meters import Meters

SLOTS = np.arange(2)
BOT_ACTION = 7


class Simultaneous(Environment):
    def reset(self, slots, seeds):
        self.frame.acting[slots] = True

    def step(self, slots, actions):
        self.stepped_on = threading.current_thread()

    def act(self, bot, slots, seats, keys):
        return np.full((len(slots), 1), BOT_ACTION)


def started(policies, *, alike=True, **capabilities):
    sides = tuple(
        Side(
            name=str(seat),
            seats=(seat,),
            observation_space=Space.box(0, 1, [1 if alike else 1 + seat]),
            action_space=Space.discrete(10),
        )
        for seat in range(len(policies))
    )
    spec = EnvSpec(id="simultaneous", version="1", sides=sides, **capabilities)
    batch = EpisodeBatch(Simultaneous(spec, len(SLOTS)), policies)
    lineups = np.tile(np.arange(len(policies), dtype=np.int32), (len(SLOTS), 1))
    batch.start(SLOTS, SLOTS.astype(np.uint32), SLOTS.astype(np.uint64), lineups)
    return batch


def step(batch, ask=None):
    driver = BatchDriver(batch, None, ask, Meters())
    asyncio.run(asyncio.wait_for(driver.step(batch.observe(SLOTS)), 10))


def test_networks_and_populations_share_one_request_and_keep_their_own_memory():
    requests = []

    def infer(request):
        requests.append(request)
        actions = np.repeat([[int(name)] for name in request.policies], request.counts, axis=0)
        return InferenceReply(actions, [request.states[0] + 1, None, None])

    batch = started(
        [
            Policy(id="1", kind=PolicyKind.NETWORK, state_bytes=2),
            Policy.bot("scripted"),
            Policy(id="2", kind=PolicyKind.POPULATION, episodes_each=10),
            CALLER,
            Policy(id="3", kind=PolicyKind.NETWORK),
        ]
    )
    batch.episode[:] = [9, 25]
    driver = BlockingDriver(batch, infer)
    driver.advance(SLOTS)
    driver.advance(SLOTS)
    assert [request.policies for request in requests] == [["1", "2", "3"]] * 2
    memory, candidates, no_memory = requests[1].states
    assert memory.tolist() == [[1, 1], [1, 1]]
    assert candidates.tolist() == [0, 2]
    assert no_memory is None
    assert batch.actions[:, :, 0].tolist() == [[1, BOT_ACTION, 2, 0, 3]] * 2


def test_models_on_sides_with_different_spaces_are_asked_at_the_same_time():
    all_asked = asyncio.Barrier(4)

    async def ask(call):
        await all_asked.wait()
        seat = call.turn.seat
        return [ModelReply(0, seat, [], "", "", False, 1, 1, [4 + seat], None, None)]

    batch = started([Policy.bot("llm:a"), Policy.bot("llm:b")], alike=False)
    step(batch, ask)
    assert batch.actions[:, :, 0].tolist() == [[4, 5]] * 2


def test_only_an_environment_that_waits_is_stepped_in_a_thread():
    for waits in (False, True):
        batch = started([RANDOM], waits=waits)
        step(batch)
        assert (batch.env.stepped_on is not threading.current_thread()) == waits


def test_a_batch_is_freed_without_the_garbage_collector():
    batch = started([RANDOM])
    gc.disable()
    try:
        driver = BatchDriver(batch, None, None, Meters())
        env = weakref.ref(batch.env)
        del batch, driver
        assert env() is None
    finally:
        gc.enable()
