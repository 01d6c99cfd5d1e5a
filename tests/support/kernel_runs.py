"""Shows which calls reached our kernels."""

import contextlib
from unittest import mock

from ropecore.kernels import launch_cache


@contextlib.contextmanager
def recorded_launches():
    """Yields a list that gains the `(options, layouts)` of each launch.

    `options.norm` is None for a bare rotation, whose backward has `options.transpose`. A norm's
    backward has `layouts.q_grad`.
    """
    launches, prepare = [], launch_cache._prepare

    def recording(options, layouts, settings):
        launch = prepare(options, layouts, settings)

        def record(*arguments):
            launches.append((options, layouts))
            launch(*arguments)

        return record

    with mock.patch.multiple(launch_cache, _prepare=recording, _passed={}):
        yield launches
