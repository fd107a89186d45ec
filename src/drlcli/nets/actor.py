"""A model, set up to act in a batch of environments."""

import numpy as np

from drlcli.base.seeds import streams
from drlcli.nets.choosing import KINDS, Chooser, choose, redraw
from drlcli.nets.compiling import Runtime
from drlcli.nets.inference import Inference
from drlcli.nets.mirror import Mirror
from drlcli.nets.model import Model


class Actor:
    saved = ("streams", "noise")

    def __init__(
        self, model: Model, envs: int, seed: int, hold: float, runtime: Runtime, first: int = 0
    ) -> None:
        layout, actions = model.spaces.observations, model.spaces.actions
        self.inference = Inference(model, model.acting, envs, runtime)
        self._log_std = Mirror(model.log_std)
        self.output_width = self.inference.width + len(model.log_std)
        self.streams = streams(seed, first + envs)[first:]
        self.noise = np.zeros((envs, actions.logits + actions.continuous + 1))
        frame_floats = layout.frame_width * layout.dtype.itemsize // 4
        mask_at = (layout.frames - 1) * frame_floats + layout.mask_start if layout.mask_size else -1
        self.chooser = Chooser(
            KINDS[model.design.policy],
            actions.choices,
            mask_at,
            self._log_std.array,
            float(hold),
            self.streams,
            self.noise,
        )
        for env in range(envs * (hold > 1)):
            redraw(self.chooser, env)

    def refresh(self) -> None:
        """Call after the weights change."""
        self.inference.refresh()
        self._log_std.pull()

    def act(
        self, obs: np.ndarray, explore: float, outputs: np.ndarray, actions: np.ndarray
    ) -> bool:
        """Fills `outputs` and `actions`; False if the network's outputs are not finite."""
        self.inference(obs, outputs)
        return choose(self.chooser, explore, obs.view(np.float32), outputs, actions)
