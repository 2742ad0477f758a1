"""Exchange messages between two agents through `agentpost mcp`.

Usage: conversation.py BINARY MODE ROOT. Prints the negotiated protocol revision.
"""

import asyncio
import contextlib
import sys

from mcp import Client, StdioServerParameters

TOOLS = [
    "send",
    "poll",
    "reply",
    "archive",
    "done",
    "cancel",
    "retry",
    "renew",
    "tasks",
    "show",
    "save",
    "list",
    "status",
    "reserve",
    "release",
    "agent",
    "validate",
]


async def call(client: Client, tool: str, **arguments: object) -> str:
    """Return the text of a call that must succeed."""
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result
    return result.content[0].text


def find_handle(text: str) -> str:
    """Return the handle of the first message in a result."""
    return next(line for line in text.splitlines() if " → " in line).split()[0]


async def exchange_messages(ann: Client, bob: Client) -> None:
    """Exchange messages, with a wait, a cancellation and a tool error."""
    assert [tool.name for tool in (await ann.list_tools()).tools] == TOOLS

    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(call(bob, "poll", claim=True, wait_seconds=50), 0.5)
    assert "You are bob." in await call(bob, "status")

    poll_task = asyncio.create_task(call(bob, "poll", wait_seconds=50))
    sent = await call(ann, "send", to="bob", text="Is it green?", topic="BUILD")
    question = await poll_task
    assert "@ann → @bob [BUILD]: Is it green?" in question, question

    await call(bob, "reply", handle=find_handle(question), text="Yes ✅", archive=True)
    answer = await call(ann, "poll", reply_to=sent.split()[0], wait_seconds=50)
    assert "Yes ✅" in answer, answer
    await call(ann, "archive", handles=[find_handle(answer)])
    assert await call(ann, "poll") == "No messages."

    thread = await call(ann, "list", thread="BUILD")
    assert thread.index("Is it green?") < thread.index("Yes ✅"), thread
    assert await call(ann, "validate", text="@ann → @bob: Hi") == "valid arrow"
    assert (await ann.call_tool("send", {"to": "nobody", "text": "Hi"})).is_error


async def main(binary: str, mode: str, root: str) -> None:
    """Start a server for each agent and run the exchange."""

    def client(agent: str) -> Client:
        arguments = ["mcp", "--as", agent, "--root", root]
        return Client(StdioServerParameters(command=binary, args=arguments), mode=mode)

    async with client("ann") as ann, client("bob") as bob:
        await exchange_messages(ann, bob)
        print(ann.protocol_version)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
