"""The key by which tenants' data is partitioned."""

import json
from collections.abc import Mapping
from typing import Any

from skills_di import Call, IgnoreDepends, current_call


def owner_key(identity: Mapping[str, Any]) -> str:
    """ASCII text that is the same for equal identities, in any process. It is stored, so it must never change."""
    return json.dumps(dict(identity), sort_keys=True, separators=(",", ":"))


def current_owner(call: Call = IgnoreDepends(current_call)) -> str:
    """Load the key of the identity in scope."""
    return owner_key(call.identity)
