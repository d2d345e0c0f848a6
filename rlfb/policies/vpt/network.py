"""The whole VPT network: a trunk (image encoder and transformer) under the policy and value heads."""

from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BaseModel, Field, model_validator
from torch import Tensor, nn

from rlfb.policies.values import ValueNormalizer
from rlfb.policies.vpt.actions import N_BUTTONS, N_CAMERA
from rlfb.policies.vpt.layers import ImageEncoder, Memory, Transformer, dense_unit

Size = Annotated[int, Field(ge=1, le=8192)]


class _PoolNorm(BaseModel):
    post_pool_groups: Literal[1] = 1


class _InputNorm(BaseModel):
    batch_norm: Literal[False] = False
    group_norm_groups: Literal[1] = 1


class Architecture(BaseModel):
    """The arguments in a `.model` file. The literals are options that every published model shares."""

    hidsize: Size
    impala_width: Annotated[float, Field(gt=0, le=64)]
    impala_chans: Annotated[list[Size], Field(min_length=1, max_length=8)] = [16, 32, 32]
    img_shape: tuple[Size, Size, Literal[3]]
    attention_heads: Size
    attention_memory_size: Size
    timesteps: Size
    n_recurrence_layers: Annotated[int, Field(ge=1, le=64)]
    pointwise_ratio: Annotated[int, Field(ge=1, le=16)] = 4
    temperature: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 1.0
    impala_kwargs: _PoolNorm = _PoolNorm()
    init_norm_kwargs: _InputNorm = _InputNorm()
    recurrence_type: Literal["transformer"] = "transformer"
    attention_mask_style: Literal["clipped_causal"] = "clipped_causal"
    recurrence_is_residual: Literal[True] = True
    use_pointwise_layer: Literal[True] = True
    pointwise_use_activation: Literal[False] = False
    use_pre_lstm_ln: Literal[False] = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.attention_memory_size <= self.timesteps:
            raise ValueError("attention_memory_size must exceed timesteps")
        if self.hidsize % self.attention_heads:
            raise ValueError("attention_heads must divide hidsize")
        return self


class Output(NamedTuple):
    camera_logp: Tensor
    buttons_logp: Tensor
    value: Tensor


class ValueHead(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear, self.normalizer = nn.Linear(width, 1), ValueNormalizer()

    def forward(self, latent: Tensor) -> Tensor:
        """The value in normalised units."""
        return self.linear(latent).squeeze(-1)


class ActionHead(nn.Module):
    def __init__(self, width: int, n_choices: int, temperature: float) -> None:
        super().__init__()
        self.linear_layer, self.temperature = nn.Linear(width, n_choices), temperature

    def forward(self, latent: Tensor) -> Tensor:
        return (self.linear_layer(latent) / self.temperature).log_softmax(-1)


class Body(nn.Module):
    def __init__(self, a: Architecture) -> None:
        super().__init__()
        channels = [int(a.impala_width * n) for n in a.impala_chans]
        window = a.attention_memory_size - a.timesteps
        self.img_process = ImageEncoder(a.img_shape[:2], channels, a.hidsize)
        self.recurrent_layer = Transformer(
            a.hidsize, a.attention_heads, a.n_recurrence_layers, window, a.pointwise_ratio
        )
        self.lastlayer = dense_unit(a.hidsize, a.hidsize)
        self.final_ln = nn.LayerNorm(a.hidsize)

    def trunk(self, frames: Tensor, first: Tensor, memory: Memory | None) -> tuple[Tensor, Tensor, Memory]:
        """Each frame's embedding and transformer output, both [B, T, width], and the memory after the last."""
        embedding = self.img_process(frames.flatten(0, 1)).unflatten(0, first.shape)
        return embedding, *self.recurrent_layer(embedding, first, memory)

    def latent(self, trunk_output: Tensor) -> Tensor:
        return self.final_ln(self.lastlayer(trunk_output.relu()))


class VPT(nn.Module):
    def __init__(self, architecture: Architecture, n_buttons: int = N_BUTTONS) -> None:
        super().__init__()
        width, temperature = architecture.hidsize, architecture.temperature
        self.net = Body(architecture)
        self.pi_head = nn.ModuleDict(
            {"camera": ActionHead(width, N_CAMERA, temperature), "buttons": ActionHead(width, n_buttons, temperature)}
        )
        self.value_head = ValueHead(width)

    def forward(self, frames: Tensor, first: Tensor, memory: Memory | None = None) -> tuple[Output, Memory]:
        """frames is uint8 [B, T, H, W, 3], of any size; first [B, T] is true where an episode opens."""
        _, trunk_output, memory = self.net.trunk(frames, first, memory)
        latent = self.net.latent(trunk_output)
        value = self.value_head.normalizer.denormalize(self.value_head(latent))
        return Output(self.pi_head["camera"](latent), self.pi_head["buttons"](latent), value), memory
