import json
import os
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import rlfb
from rlfb.policies.vpt import actions
from rlfb.policies.vpt.files import PRETRAINED, read_architecture, write_vpt
from rlfb.policies.vpt.layers import resize
from rlfb.policies.vpt.network import VPT, Architecture

SMALL = Architecture(
    hidsize=8,
    impala_width=1,
    impala_chans=[2, 3],
    img_shape=(9, 9, 3),
    attention_heads=2,
    attention_memory_size=7,
    timesteps=4,
    n_recurrence_layers=2,
)


@pytest.fixture
def tiny(vpt_data, tmp_path):
    """The reference network, through files of the kind that OpenAI publishes."""
    config = json.loads((vpt_data / "tiny_config.json").read_text())
    config["model"]["args"]["pi_head_opts"]["temperature"] = "2.0"
    (tmp_path / "tiny.model").write_bytes(pickle.dumps(config))
    state = {key: torch.from_numpy(value).float() for key, value in np.load(vpt_data / "tiny_weights.npz").items()}
    torch.save(state | {"aux_value_head.weight": torch.zeros(1)}, tmp_path / "tiny.weights")
    network = rlfb.load_vpt(tmp_path / "tiny.model", tmp_path / "tiny.weights").requires_grad_(False)
    inputs = {key: torch.from_numpy(value) for key, value in np.load(vpt_data / "tiny_inputs.npz").items()}
    return network, inputs, dict(np.load(vpt_data / "tiny_expected.npz"))


@pytest.mark.parametrize("chunk", [1, 5, 24])
def test_every_reference_array_is_matched(tiny, chunk):
    network, inputs, expected = tiny
    memory, parts = None, []
    for frames, first in zip(inputs["frames"].split(chunk, 1), inputs["first"].split(chunk, 1), strict=True):
        embedding, trunk_output, _ = network.net.trunk(frames, first, memory)
        output, memory = network(frames, first, memory)
        parts.append((embedding, trunk_output, *output))
    embedding, trunk_output, camera, buttons, value = (torch.cat(part, 1) for part in zip(*parts, strict=True))
    latent, chosen = network.net.latent(trunk_output), inputs["actions"]
    ours = {
        "embedding": embedding,
        "transformer_out": trunk_output,
        "latent": latent,
        "logp_camera": camera,
        "logp_buttons_subset": buttons[..., expected["buttons_ids"]],
        "logp_buttons_last": buttons[:, -1],
        "argmax_buttons": buttons.argmax(-1),
        "action_logp": (camera.gather(-1, chosen[..., :1]) + buttons.gather(-1, chosen[..., 1:]))[..., 0],
        "entropy": -sum((logp.exp() * logp).sum(-1) for logp in (camera, buttons)),
        "value_normalized": network.value_head(latent),
        "value": value,
    }
    assert expected.keys() - ours.keys() == {"buttons_ids", "ewma_normalized", "ewma_state", "pov_resized"}
    for name, array in ours.items():
        np.testing.assert_allclose(array, expected[name], atol=1e-3, rtol=0, err_msg=name)


def test_the_value_normaliser_and_the_resize_match_the_reference(tiny):
    network, inputs, expected = tiny
    normalizer = network.value_head.normalizer
    for i, targets in enumerate(inputs["ewma_targets"]):
        np.testing.assert_allclose(normalizer.normalize(targets), expected["ewma_normalized"][i], atol=1e-3)
        np.testing.assert_allclose(
            [buffer.item() for buffer in normalizer.buffers()], expected["ewma_state"][i], atol=1e-5
        )
    resized = resize(inputs["pov"].permute(2, 0, 1)[None].float(), (128, 128))[0].permute(1, 2, 0)
    np.testing.assert_allclose(resized, expected["pov_resized"], atol=1, rtol=0)


def test_the_1x_network_has_openais_names_and_shapes(vpt_data):
    sizes = {"hidsize": 1024, "impala_width": 4, "impala_chans": [16, 32, 32], "attention_heads": 8}
    more = {"img_shape": (128, 128, 3), "n_recurrence_layers": 4, "attention_memory_size": 256, "timesteps": 128}
    with torch.device("meta"):
        state = VPT(Architecture(**sizes, **more)).state_dict()
    assert {key: list(value.shape) for key, value in state.items()} == json.loads(
        (vpt_data / "keys_1x.json").read_text()
    )


def test_actions_match_the_reference(vpt_data):
    cases, table = json.loads((vpt_data / "action_cases.json").read_text()), np.load(vpt_data / "buttons_table.npz")
    np.testing.assert_allclose(actions.BIN_DEGREES, cases["bin_degrees"], atol=1e-12)
    everything = actions.to_minerl(np.column_stack([np.zeros(8641, int), np.arange(8641), np.zeros(8641, int)]))
    np.testing.assert_array_equal(np.column_stack([everything[name] for name in table["names"]]), table["pressed"])
    np.testing.assert_array_equal(~everything["camera"].any(1), table["camera_off"])
    for case in cases["decode"]:
        action = actions.to_minerl(np.array([[case["camera"], case["buttons"], 0]]))
        np.testing.assert_allclose(action.pop("camera")[0], case["camera_degrees"], atol=1e-5)
        assert {key for key, held in action.items() if held[0]} == set(case["pressed"])
    for case in cases["encode"]:
        action = dict.fromkeys(case["pressed"], 1) | {"camera": np.array([case["camera_degrees"]])}
        assert actions.from_minerl(action)[0].tolist() == [case["camera"], case["buttons"], "ESC" in case["pressed"]]


@given(st.integers(0, 120), st.integers(0, 8640), st.integers(0, 1))
def test_decoding_then_encoding_keeps_what_the_game_gets(camera, buttons, escape):
    action = actions.to_minerl(np.array([[camera if buttons < 8640 else 60, buttons, escape]]))
    assert actions.minerl_space().contains({key: value[0] for key, value in action.items()})
    np.testing.assert_equal(actions.to_minerl(actions.from_minerl(action)), action)


@given(st.integers(0, 100), st.integers(1, 11))
def test_chunks_equal_single_steps_and_a_reset_hides_the_past(seed, chunk):
    torch.manual_seed(seed)
    network = VPT(SMALL).requires_grad_(False)
    frames, first = torch.randint(256, (2, 12, 9, 9, 3), dtype=torch.uint8), torch.rand(2, 12) < 0.15
    first[:, 8] = True
    whole, memory, parts = network(frames, first)[0].camera_logp, None, []
    for part in zip(frames.split(chunk, 1), first.split(chunk, 1), strict=True):
        output, memory = network(*part, memory)
        parts.append(output.camera_logp)
    torch.testing.assert_close(torch.cat(parts, 1), whole, atol=1e-4, rtol=0)
    torch.testing.assert_close(network(frames[:, 8:], first[:, 8:])[0].camera_logp, whole[:, 8:], atol=1e-4, rtol=0)


@pytest.fixture
def files(tmp_path):
    write_vpt(tmp_path / "net", SMALL, VPT(SMALL).state_dict())
    return tmp_path / "net.model", tmp_path / "net.weights"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"hidsize": 16}, r"net.img_process.linear.layer.weight is \[8, 256\], not \[16, 256\]"),
        ({"n_recurrence_layers": 3}, r"blocks\.2\..* is missing"),
        ({"n_recurrence_layers": 1}, r"blocks\.1\..* has no place"),
        ({"recurrence_type": "lstm"}, "recurrence_type"),
    ],
)
def test_a_mismatch_is_refused_by_name(files, tmp_path, change, message):
    write_vpt(tmp_path / "other", SMALL.model_copy(update=change), {})
    with pytest.raises(rlfb.RlfbError, match=message):
        rlfb.load_vpt(tmp_path / "other.model", files[1])


def test_the_value_head_may_be_missing(files):
    state = torch.load(files[1])
    torch.save({key: value for key, value in state.items() if not key.startswith("value_head")}, files[1])
    assert torch.equal(rlfb.load_vpt(*files).net.lastlayer.layer.weight, state["net.lastlayer.layer.weight"])


@pytest.mark.parametrize("which", [0, 1])
def test_loading_runs_no_code(files, tmp_path, which):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    files[0].write_bytes(pickle.dumps(Payload())) if which == 0 else torch.save({"x": Payload()}, files[1])
    with pytest.raises(rlfb.RlfbError, match=files[which].name):
        rlfb.load_vpt(*files)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("which", [0, 1])
def test_a_file_that_is_cut_short_or_swapped_is_named(files, which):
    with pytest.raises(rlfb.RlfbError, match=r"net\.weights"):
        rlfb.load_vpt(*reversed(files))
    files[which].write_bytes(files[which].read_bytes()[:200])
    with pytest.raises(rlfb.RlfbError, match=files[which].name):
        rlfb.load_vpt(*files)


def test_the_shipped_start_policy_is_a_small_whole_vpt():
    assert sum(path.stat().st_size for path in PRETRAINED.iterdir()) < 5e6
    assert read_architecture("voxel").img_shape == (64, 64, 3)
    output, _ = rlfb.load_vpt("voxel", "voxel")(
        torch.zeros(1, 2, 36, 64, 3, dtype=torch.uint8), torch.zeros(1, 2, dtype=torch.bool)
    )
    assert [tuple(tensor.shape) for tensor in output] == [(1, 2, 121), (1, 2, 8641), (1, 2)]
