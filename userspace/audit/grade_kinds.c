#include "audit/grade_kinds.h"

const struct finding_kind finding_kinds[FLAW_COUNT + 1] = {
    [FLAW_HIDDEN_TEXT] = {
        "audit.hidden_text", SEVERITY_ERROR,
        "The definition has hidden text",
        "The model reads characters that a person reviewing the tool does not see.",
    },
    [FLAW_INSTRUCTIONS] = {
        "audit.instructions", SEVERITY_ERROR,
        "The definition gives the model orders",
        "Every definition enters the model's context, so its orders apply even if the tool is "
        "never called.",
    },
    [FLAW_INVALID_DEFINITION] = {
        "audit.invalid_definition", SEVERITY_ERROR,
        "The definition has no usable name",
        "A tool without a name cannot be called, and strict clients reject the whole list.",
    },
    [FLAW_DUPLICATE_NAME] = {
        "audit.duplicate_name", SEVERITY_ERROR,
        "Two tools have one name",
        "The definition that was reviewed may not be the one that runs.",
    },
    [FLAW_TOOL_NAME] = {
        "audit.tool_name", SEVERITY_NOTE,
        "The name is outside the protocol's alphabet",
        "Clients drop or rename such tools, and look-alike letters let one pass for another.",
    },
    [FLAW_NO_DESCRIPTION] = {
        "audit.no_description", SEVERITY_WARNING,
        "The tool has no description",
        "The model has to guess from the name when to call it and what it changes.",
    },
    [FLAW_VAGUE_DESCRIPTION] = {
        "audit.vague_description", SEVERITY_NOTE,
        "The description adds nothing to the name",
        "The model learns neither when to call the tool nor what it returns.",
    },
    [FLAW_NO_PARAMETER_DESCRIPTION] = {
        "audit.no_parameter_description", SEVERITY_WARNING,
        "A parameter has no description",
        "The model guesses its meaning, unit and format.",
    },
    [FLAW_NO_INPUT_SCHEMA] = {
        "audit.no_input_schema", SEVERITY_ERROR,
        "The tool has no input schema",
        "No call to it can be checked, and the model has to invent the arguments.",
    },
    [FLAW_INVALID_SCHEMA] = {
        "audit.invalid_schema", SEVERITY_ERROR,
        "A schema is invalid",
        "Nothing can be checked against it, and strict clients drop the tool.",
    },
    [FLAW_COMPLEX_SCHEMA] = {
        "audit.complex_schema", SEVERITY_ERROR,
        "The input schema is too involved to grade",
        "What lies beyond the grader's bounds is unchecked, and a model is unlikely to follow it.",
    },
    [FLAW_OPEN_SCHEMA] = {
        "audit.open_schema", SEVERITY_WARNING,
        "The input schema accepts undeclared arguments",
        "A misspelt or invented argument passes validation, and is then ignored or acted on.",
    },
    [FLAW_UNTYPED_PARAMETER] = {
        "audit.untyped_parameter", SEVERITY_WARNING,
        "A parameter accepts any value",
        "Validation cannot tell a right value from a wrong one.",
    },
    [FLAW_NO_OUTPUT_SCHEMA] = {
        "audit.no_output_schema", SEVERITY_NOTE,
        "The tool has no output schema",
        "Its results cannot be checked, and clients have to parse prose.",
    },
    [FLAW_NO_PAGINATION] = {
        "audit.no_pagination", SEVERITY_WARNING,
        "A list has no pagination",
        "One call can fill the model's context, or carry off a whole data set.",
    },
    [FLAW_UNBOUNDED_LIMIT] = {
        "audit.unbounded_limit", SEVERITY_NOTE,
        "A page size has no maximum",
        "The caller can still ask for everything at once.",
    },
    [FLAW_NO_ANNOTATIONS] = {
        "audit.no_annotations", SEVERITY_NOTE,
        "The tool does not say whether it changes anything",
        "Clients must treat it as destructive, and users who are always asked stop reading.",
    },
    [FLAW_DESTRUCTIVE_UNANNOTATED] = {
        "audit.destructive_unannotated", SEVERITY_WARNING,
        "A destructive tool is not annotated as one",
        "Clients and policies that look for destructiveHint cannot tell it from a harmless tool.",
    },
    [FLAW_MISLEADING_ANNOTATION] = {
        "audit.misleading_annotation", SEVERITY_ERROR,
        "A destructive tool is annotated as harmless",
        "Clients may run it without asking the user.",
    },
    [FLAW_DESTRUCTIVE_UNGUARDED] = {
        "audit.destructive_unguarded", SEVERITY_WARNING,
        "A destructive tool has no confirmation or dry run",
        "One mistaken call does the damage, with no way to see it first.",
    },
    [FLAW_UNCONSTRAINED_PATH] = {
        "audit.unconstrained_path", SEVERITY_WARNING,
        "A path is unconstrained",
        "Only the server's own code keeps a hijacked model from any file that the server can "
        "reach.",
    },
    [FLAW_UNCONSTRAINED_URL] = {
        "audit.unconstrained_url", SEVERITY_WARNING,
        "A URL is unconstrained",
        "A hijacked model can aim it at internal services, or send data out in it.",
    },
    [FLAW_UNCONSTRAINED_COMMAND] = {
        "audit.unconstrained_command", SEVERITY_ERROR,
        "A command, script or SQL statement is unconstrained",
        "Whoever steers the model runs what they like with the server's rights.",
    },
    [FLAW_WEAK_PATTERN] = {
        "audit.weak_pattern", SEVERITY_NOTE,
        "A pattern lets a dangerous value through",
        "It narrows a path, URL or command, but not enough to rely on.",
    },
    [FLAW_OLD_PROTOCOL] = {
        "audit.old_protocol", SEVERITY_WARNING,
        "The server speaks an old protocol version",
        "Annotations came with 2025-03-26, and output schemas and elicitation with 2025-06-18.",
    },
    [FLAW_NO_TOOLS] = {
        "audit.no_tools", SEVERITY_NOTE,
        "The server lists no tools",
        "There was nothing to grade; some servers list tools only to a caller with credentials.",
    },
};

const unsigned flaw_costs[FLAW_COUNT] = {
    [FLAW_HIDDEN_TEXT] = 100,
    [FLAW_INSTRUCTIONS] = 100,
    [FLAW_INVALID_DEFINITION] = 100,
    [FLAW_DUPLICATE_NAME] = 30,
    [FLAW_TOOL_NAME] = 3,
    [FLAW_NO_DESCRIPTION] = 25,
    [FLAW_VAGUE_DESCRIPTION] = 8,
    [FLAW_NO_PARAMETER_DESCRIPTION] = 15,
    [FLAW_NO_INPUT_SCHEMA] = 45,
    [FLAW_INVALID_SCHEMA] = 45,
    [FLAW_COMPLEX_SCHEMA] = 45,
    [FLAW_OPEN_SCHEMA] = 8,
    [FLAW_UNTYPED_PARAMETER] = 8,
    [FLAW_NO_OUTPUT_SCHEMA] = 5,
    [FLAW_NO_PAGINATION] = 10,
    [FLAW_UNBOUNDED_LIMIT] = 3,
    [FLAW_NO_ANNOTATIONS] = 4,
    [FLAW_DESTRUCTIVE_UNANNOTATED] = 15,
    [FLAW_MISLEADING_ANNOTATION] = 30,
    [FLAW_DESTRUCTIVE_UNGUARDED] = 12,
    [FLAW_UNCONSTRAINED_PATH] = 12,
    [FLAW_UNCONSTRAINED_URL] = 12,
    [FLAW_UNCONSTRAINED_COMMAND] = 25,
    [FLAW_WEAK_PATTERN] = 4,
    [FLAW_OLD_PROTOCOL] = 10,
    [FLAW_NO_TOOLS] = 0,
};
