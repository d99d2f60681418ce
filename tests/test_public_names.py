import ast
from importlib import import_module
from pathlib import Path

import pytest

import evaltui


def test_every_public_name_can_be_imported_and_is_seen_by_type_checkers():
    tree = ast.parse(Path(evaltui.__file__).read_text())
    typed = next(node for node in tree.body if isinstance(node, ast.If))
    assert sorted(alias.name for node in typed.body for alias in node.names) == sorted(evaltui.__all__)
    assert all(getattr(evaltui, name) for name in evaltui.__all__)


PUBLIC = {
    "evaltui": """
        Agent Case Context EvalResult EvaltuiError HttpTarget ItemResult Judge Message ModelError ModelRequest Prompt
        Run ScoreResult Scorer ScorerResult ScorerRunError ScriptedModel Suite SuiteError Threshold ToolCall Trajectory
        TrajectoryStep Turn checks create_scorer filter_run known load_cases no_evidence not_scorable run_evals
        load_traces
        run_evals_sync scorer scorers step testing tool utils
        grid create_metric measure metrics SimulatedUser
    """,
    "evaltui.metrics": "accuracy agreement f1 mean pass_all pass_at percentile precision recall total",
    "evaltui.checks": """
        called_tool did_not_call equals excludes includes matches max_tool_calls no_tool_errors similarity tool_order
        used_no_tools
    """,
    "evaltui.scorers": """
        answer_relevancy answer_similarity bias completeness content_similarity context_precision context_recall
        context_relevance exact_match faithfulness field_match hallucination judge keyword_coverage latency
        multi_turn_judge noise_sensitivity numeric_closeness prompt_alignment rubric summarization textual_difference
        tone tool_call_accuracy tool_call_accuracy_llm toxicity trajectory trajectory_accuracy trajectory_accuracy_llm
        valid_json preference cost tokens
    """,
    "evaltui.testing": """
        create_agent_test_run create_test_message create_tool_invocation create_trajectory_test_run
    """,
    "evaltui.utils": """
        ExtractedToolCalls ToolCallInfo ToolResultInfo extract_agent_response_messages extract_input_messages
        extract_tool_calls extract_tool_results extract_trajectory get_assistant_message_from_run_output
        get_combined_system_prompt get_conversation_history_from_run_input get_reasoning_from_run_output
        get_system_messages_from_run_input get_user_message_from_run_input
    """,
}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_public_names_change_only_on_purpose(name):
    module = import_module(name)
    assert sorted(module.__all__) == sorted(PUBLIC[name].split())
    assert all(hasattr(module, public) for public in module.__all__)
