#include "cli/options.h"

#include "base/failure.h"
#include "base/text.h"
#include "cli/flags.h"
#include "control/protocol.h"
#include "policy/guard_keys.h"

#include <argp.h>
#include <string.h>

struct parser {
    const struct command *command;
    struct options *options;
};

static int take_word(const char *word, struct argp_state *state)
{
    const struct parser *parser = state->input;

    if (parser->command->groups & FLAGS_COMMAND) {
        parser->options->command = &state->argv[state->next - 1];
        state->next = state->argc;
        return 0;
    }
    if (parser->command->groups & (FLAGS_FILES | FLAGS_WORDS)) {
        list_append(&parser->options->words, word);
        return 0;
    }
    if (parser->options->pids.count && !word[strspn(word, "0123456789, \n")])
        return flag_add_pids(word, &parser->options->pids);
    return fail(-EINVAL, "unexpected argument '%s'; see 'curfew %s --help'", word,
                parser->command->name);
}

static int check_complete(unsigned groups, const struct options *options)
{
    const bool has_deadline = rule_has_settings(&options->rule);

    if (options->policy_path && (has_deadline || options->rule.to.count || options->rule.service))
        return fail(
            -EINVAL,
            "--policy does not go with --to, --service or a deadline; put those in the policy");
    if (options->policy_path && (options->rule.barred_protocols || options->rule.replay))
        return fail(-EINVAL,
                    "--policy does not go with --protocol or --replay; put those in the policy");
    if (options->policy_path && rule_needs_stack(&options->rule))
        return fail(-EINVAL,
                    "--policy does not go with --stack or --show-stack; put those in the policy");
    if (options->rule.credentials && !options->rule.setting_ns[SETTING_CANCEL])
        return fail(-EINVAL, "--credentials is for --cancel; add that, such as --cancel 1s");
    if (guard_key_check(GUARD_FALLBACK, &options->rule))
        return fail(-EINVAL, "%s; add --breaker", failure_text());
    if (groups & FLAGS_DAEMON && !options->policy_path && !options->audits)
        return fail(-EINVAL, "which policy? add --policy FILE or --policy DIR");
    if (groups & FLAGS_FILES && !options->words.count)
        return fail(-EINVAL, "which policy? name its file or directory");
    if (options->search_path && options->has_socket_flag)
        return fail(-EINVAL, "give --file or --socket, not both");
    if (groups & FLAGS_PID && !(groups & FLAGS_AUDIT) && !options->pids.count)
        return fail(-EINVAL, "which process? add --pid PID");
    if (groups & FLAGS_CUT && !options->rule.to.count)
        return fail(-EINVAL, "which peer? add --to DEST, such as --to :3306");
    if (groups & FLAGS_RULE && !has_deadline && !options->policy_path)
        return fail(-EINVAL,
                    "no deadline is set; add one, such as --response 150ms, or --policy FILE");
    if (groups & FLAGS_COMMAND && !options->command)
        return fail(-EINVAL, "which command? add it after --");
    return 0;
}

static error_t parse_one(int key, char *value, struct argp_state *state)
{
    const struct parser *parser = state->input;
    int error = 0;

    if (key == ARGP_KEY_ARG)
        error = take_word(value, state);
    else if (key == ARGP_KEY_SUCCESS)
        error = check_complete(parser->command->groups, parser->options);
    for (const struct flag *flag = flags; flag < flags + flag_count; flag++) {
        if (flag->key != key)
            continue;
        if (flag_set(key, value, parser->options))
            error = fail(-EINVAL, "--%s: %s", flag->name, failure_text());
        break;
    }
    if (error) {
        command_failed();
        exit(EXIT_USAGE);
    }
    return 0;
}

static int by_number(const void *left, const void *right)
{
    return COMPARE(*(const pid_t *)left, *(const pid_t *)right);
}

static void drop_repeats(pid_list *pids)
{
    size_t kept = 0;

    list_sort(pids, by_number);
    list_each(pid, pids) {
        if (!kept || *pid != pids->items[kept - 1])
            pids->items[kept++] = *pid;
    }
    pids->count = kept;
}

void options_parse(const struct command *command, int argc, char **argv, struct options *options)
{
    struct argp_option accepted[flag_count + 1];
    struct parser parser = {command, options};
    SCOPED_MEMORY char *title = text_format("curfew %s", command->name);
    int count = 0;

    for (const struct flag *flag = flags; flag < flags + flag_count; flag++) {
        if (flag->group && !(flag->group & command->groups))
            continue;
        /* A group of its own keeps each flag in this order in the help. */
        accepted[count] =
            (struct argp_option){flag->name, flag->key, flag->value, 0, flag->help, count + 1};
        count++;
    }
    accepted[count] = (struct argp_option){0};

    const struct argp argp = {.options = accepted,
                              .parser = parse_one,
                              .args_doc = command->arguments,
                              .doc = command->summary};
    char *const name = argv[0];

    *options =
        (struct options){.rule = {.name = must(strdup("command-line")), .mode = MODE_ENFORCE},
                         .socket_path = DEFAULT_SOCKET};
    argp_err_exit_status = EXIT_USAGE;
    argv[0] = title;
    argp_parse(&argp, argc, argv, ARGP_IN_ORDER, NULL, &parser);
    argv[0] = name;
    drop_repeats(&options->pids);
}

void options_free(struct options *options)
{
    free(options->pids.items);
    free(options->words.items);
    free(options->fail_on.items);
    rule_free(&options->rule);
}

int command_failed(void)
{
    say("%s", failure_text());
    return EXIT_FAILURE;
}
