"""A listed folder is read by the rules that the command line applies to a real one."""

import json

import pytest

ZOO_CONFIG = "normalize: true\nframe_stack: 4\nn_timesteps: 100\n"


def survey(http, files, **fields):
    listed = [{"path": path, "head": head} for path, head in files.items()]
    return http("POST", "/v1/folders", {"files": listed, **fields})


def test_each_checkpoint_is_found_with_what_belongs_to_it(http):
    files = dict.fromkeys(["z/E.zip", "z/E/vecnormalize.pkl", "b/net_7.zip", "notes.txt"], "")
    found = survey(http, files | {"z/E/config.yml": ZOO_CONFIG, "b/net_7.pkl": "VecNormalize"}).json
    assert [(each["path"], each["statistics"]) for each in found["checkpoints"]] == [
        ("b/net_7.zip", "b/net_7.pkl"),
        ("z/E.zip", "z/E/vecnormalize.pkl"),
    ]
    first, second = (each["options"] for each in found["checkpoints"])
    assert (first["step"], second["frame_stack"]) == (7, 4)
    assert found["skipped"] == [{"policy": "notes.txt", "reason": "not a checkpoint"}]


def test_missing_statistics_are_named_by_the_clients_own_path(http):
    (found,) = survey(http, {"z/E.zip": "", "z/E/config.yml": ZOO_CONFIG}).json["checkpoints"]
    assert found["error"]["option"] == "vecnormalize"
    assert found["error"]["message"].startswith("z/E.zip was trained under VecNormalize, says z/E/")


def test_a_pattern_labels_the_training_runs(http):
    files = {"runs/ppo/Env-v1/seed3/model.zip": "", "runs/ppo/Env-v1/seed4/log.txt": ""}
    found = survey(http, files, pattern="runs/{algo}/{env}/seed{seed}").json
    assert found["checkpoints"][0]["run"] == {"algorithm": "ppo", "env": "Env-v1", "seed": "3"}
    (empty,) = found["skipped"]
    assert (empty["policy"], empty["reason"]) == ("runs/ppo/Env-v1/seed4", "It has no checkpoint.")
    assert empty["run"] == {"algorithm": "ppo", "env": "Env-v1", "seed": "4"}


@pytest.mark.parametrize("path", ["../a.zip", "/a.zip", "a//b.zip", "a/" * 20 + "b", "a" * 300])
def test_a_path_that_leaves_the_folder_or_cannot_be_is_refused(http, path):
    assert survey(http, {path: ""}).status == 422
    assert survey(http, {"a.zip": ""}, pattern=f"{path}/{{algo}}").status in (400, 422)


@pytest.mark.parametrize(
    ("sizes", "cause"), [({"a": 1, "b": 1}, "do not add up"), ({"../a": 3}, "names joined by /")]
)
def test_a_folder_is_refused_if_its_files_are_listed_wrongly(http, sizes, cause):
    parts = {"file": "abc", "folder": json.dumps(sizes)}
    form = "".join(
        f'--x\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n{text}\r\n'
        for name, text in parts.items()
    )
    headers = {"Content-Type": "multipart/form-data; boundary=x"}
    reply = http("POST", "/v1/policies", f"{form}--x--\r\n".encode(), headers)
    assert cause in reply.json["error"]["message"]


def test_a_jobs_settings_have_its_defaults(http, client):
    run = client.run("tictactoe", ["random", "random"], episodes=2, seed=5)
    settings = http("GET", f"/v1/jobs/{run.id}/settings").json["settings"]
    assert (settings["seed"], settings["masks"]) == (5, "auto")
    assert "policies" not in settings
