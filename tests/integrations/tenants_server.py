"""An MCP server on stdio, written with no library so that it starts at once. Its environment says whose it is."""

import json
import os
import sys

WHO = os.environ["WHO"]
ANSWERS = {"whoami": WHO, f"{WHO}_only": "ok", "pid": str(os.getpid()), "key": os.environ.get("API_KEY", "")}

for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request or WHO == "silent":
        continue
    if request["method"] == "initialize":
        about = {"name": "tenant", "version": "1"}
        reply = {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": about}}
    elif request["method"] == "tools/list":
        reply = {"result": {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in ANSWERS]}}
    elif request["method"] == "tools/call":
        reply = {"result": {"content": [{"type": "text", "text": ANSWERS[request["params"]["name"]]}]}}
    else:
        reply = {"error": {"code": -32601, "message": "No such method."}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
