"""An OPC UA server for bench/compare, which changes its nodes ten times a second, or as often as it can."""

import asyncio
import logging
import random
import sys
import time

from asyncua import Server, ua


async def serve(address: str, count: int) -> None:
    server = Server()
    await server.init()
    server.set_endpoint(f"opc.tcp://{address}")
    server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    space = await server.register_namespace("urn:bench")
    nodes = [ua.NodeId(f"P{n}", space) for n in range(count)]
    for first in range(0, count, 100):  # a folder is slow to add to once it is large
        folder = await server.nodes.objects.add_object(space, f"F{first}")
        for node in nodes[first : first + 100]:
            await folder.add_variable(node, node.Identifier, 0.0)
    async with server:
        while True:
            due = time.monotonic() + 0.1
            for node in nodes:
                await server.write_attribute_value(node, ua.DataValue(ua.Variant(random.random())))
            await asyncio.sleep(max(due - time.monotonic(), 0.01))


logging.disable()
asyncio.run(serve(sys.argv[1], int(sys.argv[2])))
