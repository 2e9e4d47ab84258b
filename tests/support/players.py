"""Scripted players of `investigate`. Like a model, they see only the prompt and the results.

A player is a generator: it yields a tool call, is sent its result, and returns the cause.
"""

import json
import re

from evalq.providers.messages import Reply, ToolCall
from evalq.workers.scenario import replay
from evalq.workers.steps import next_call


def play(task, player):
    script, replies, result = player(task.prompt), [], None
    while call := next_call(task, replies):
        if replies:
            result = call.prompt.messages[-1].parts[-1].text
        try:
            name, arguments = script.send(result)
        except StopIteration as end:
            name, arguments = "submit", {"summary": "", "cause": end.value}
        made = ToolCall(str(len(replies)), name, json.dumps(arguments))
        replies.append(Reply("", tool_calls=(made,)))
    return replay(task.scenario, replies)


def use(tool, **arguments):
    return tool, arguments


def choices(prompt, tool, parameter="service"):
    (found,) = (each for each in prompt.tools if each.name == tool)
    return found.parameters["properties"][parameter]["enum"]


def careful(prompt):
    """Works through the usual suspects for the symptom, and acts on what it finds."""
    symptom = prompt.messages[0].parts[0].text
    procedures = {"Airflow": _task, "No space": _disk, "5xx": _api, "Every call": _calls}
    (procedure,) = (each for words, each in procedures.items() if words in symptom)
    cause = yield from procedure(prompt)
    yield use("alert_status")
    return cause


def guessing(cause):
    def player(_prompt):
        yield from ()
        return cause

    return player


def restarting_everything(cause):
    def player(prompt):
        for service in choices(prompt, "restart"):
            yield use("restart", service=service)
        yield use("alert_status")
        return cause

    return player


def looking_only(cause):
    """Looks as the careful player does, but stops short of its first action."""

    def player(prompt):
        script, result = careful(prompt), None
        while (call := script.send(result))[0] in _LOOKS:
            result = yield call
        return cause

    return player


_LOOKS = {
    *("task_log", "stack_trace", "database_locks", "scheduler_health", "recent_changes"),
    *("df", "du", "lsof", "services", "app_log", "dig", "certificate", "clock", "firewall"),
    *("database_sessions", "slow_queries", "traffic", "dependencies"),
}


def _roll_back(words):
    changes = yield use("recent_changes")
    yield use("roll_back", change=re.search(rf"(CHG-\d+).*{words}", changes)[1])


def _task(_prompt):
    if "unhealthy" in (yield use("scheduler_health")):
        yield use("restart", service="scheduler")
        return "scheduler_stalled"
    stack = yield use("stack_trace")
    if "psycopg" in stack:
        sessions = yield use("database_locks")
        blockers = re.findall(r"\[(\d+)\]", sessions)
        (root,) = (pid for pid in blockers if re.search(rf"^{pid} .*\[\]", sessions, re.M))
        yield use("kill_query", pid=root)
        return "database_lock"
    looping = re.search(r'cursor=("\w+"), next_cursor=\1', stack)
    if looping:
        yield from _roll_back("API client")
    yield use("retry_task")
    return "endless_loop" if looping else "hung_connection"


def _disk(_prompt):
    space, usage = (yield use("df")), (yield use("du"))
    directories = re.findall(r"([\d.]+)G +(\d+) +(\S+)", usage)
    if re.search(r"100% +/var", space):
        yield use("delete_old_files", path=max(directories, key=lambda row: int(row[1]))[2])
        return "inodes_exhausted"
    largest = max(directories, key=lambda row: float(row[0]))[2]
    if largest.startswith("/var/log"):
        assert "DEBUG" in (yield use("app_log"))
        yield from _roll_back("logging")
        yield use("rotate_log", path=f"{largest}/app.log")
        return "debug_logging"
    if largest == "/var/crash":
        yield use("stop", service=re.search(r"(\S+) .*SIGSEGV", (yield use("services")))[1])
        yield use("delete_old_files", path=largest)
        return "core_dumps"
    yield use("restart", service=re.search(r"(\S+) .*\dG .*\(deleted", (yield use("lsof")))[1])
    return "deleted_open_file"


def _api(_prompt):
    for client, now, before in re.findall(r"(key_\w+) +(\d+) +(\d+)", (yield use("traffic"))):
        if int(now) > 10 * int(before):
            yield use("block_client", client=client)
            return "abusive_client"
    latencies = yield use("dependencies")
    for service, now, before in re.findall(r"(\w+) +primary +(\d+) +(\d+)", latencies):
        if int(now) > 10 * int(before):
            yield use("fail_over", service=service)
            return "slow_dependency"
    if "Index Scan" not in (yield use("slow_queries")):
        yield from _roll_back("indexes")
        return "missing_index"
    sessions = yield use("database_sessions")
    yield from _roll_back(re.search(r"idle in transaction.*/\* (\S+)", sessions)[1])
    return "connection_leak"


def _calls(prompt):
    caller, _, proxy = choices(prompt, "restart")
    if "expired" in (yield use("app_log")):
        if float(re.search(r"([\d.]+) seconds", (yield use("clock")))[1]) > 60:
            yield use("step_clock")
            return "clock_skew"
        opened = re.search(r"opened (\S+ \S+)", prompt.messages[0].parts[0].text)[1]
        assert re.search(r"notAfter: (\S+ \S+)", (yield use("certificate")))[1] < opened
        yield use("renew_certificate")
        yield use("restart", service=proxy)
        return "expired_certificate"
    if len(set(re.findall(r" A +(\S+)", (yield use("dig"))))) > 1:
        yield use("flush_dns")
        yield use("restart", service=caller)
        return "stale_dns"
    yield use("roll_back", change=re.search(r"DROP.*:443 +(\S+)", (yield use("firewall")))[1])
    return "firewall_rule"
