"""The local cluster's nodes. The autoscaler imports the provider, and as a script it is `ray`."""

import uuid
from typing import Any
from unittest.mock import patch

from ray._private import ray_constants
from ray._private.node import Node
from ray.autoscaler._private.fake_multi_node.node_provider import FakeMultiNodeProvider


class LocalNodes(FakeMultiNodeProvider):
    def _create_node_with_resources_and_labels(self, *arguments: Any) -> None:
        # A node empties this folder as it starts, and here all share one session's directory.
        ray_constants.DEFAULT_RUNTIME_ENV_DIR_NAME = f"runtime_resources_{uuid.uuid4().hex[:8]}"
        # Each would poll the logs of all nodes.
        with patch.object(Node, "start_log_monitor"):
            super()._create_node_with_resources_and_labels(*arguments)


if __name__ == "__main__":
    from ray.scripts.scripts import main

    main()
