/* "policies", and the flags that set the default one. */
#include "config/loader.h"
#include "config/variants.h"
#include "core/kinds/bucket.h"

static bool read_blocks(struct loader *loader, struct rules *rules, const cJSON *value)
{
    const cJSON *list = json_tree(&loader->scratch, value, loader->error);
    if (!list)
        return false;
    for (const cJSON *item = first_of(list); item; item = next_of(list, item)) {
        if (rules->block_count == MAX_BLOCKS)
            return FAIL(loader->error, "block may list up to 8 durations");
        if (!read_period(item, "block", &rules->blocks_us[rules->block_count++], loader->error))
            return false;
    }
    return rules->block_count > 0 || FAIL(loader->error, "block must list a duration");
}

static bool read_on_failure(struct loader *loader, struct policy *policy, const cJSON *value)
{
    for (size_t i = 0; i < LENGTH_OF(on_failure_names) && json_is(value, cJSON_String); i++) {
        if (text_is(json_text(value), on_failure_names[i])) {
            policy->on_failure = (enum on_failure)i;
            loader->settings->serves_without_store |= policy->on_failure != ON_FAILURE_ERROR;
            return true;
        }
    }
    return FAIL(loader->error, "on_failure must be \"error\", \"allow\" or \"local\"");
}

/* What is kept of a policy's object until every policy has been read. */
struct draft {
    const char *name;
    const cJSON *all;
    const cJSON *plans;
    const cJSON *overrides;
};

static bool read_policy(struct loader *loader, struct policy *policy, struct draft *draft,
                        const cJSON *object)
{
    enum {
        SHADOW,
        ON_FAILURE,
        BLOCK,
        PLANS,
        OVERRIDES,
        ALL
    };
    static const char *const others[] = {"shadow", "on_failure", "block",
                                         "plans",  "overrides",  "all"};
    struct error *error = loader->error;
    struct members members;
    if (!check_name(loader, object->string) ||
        !read_members(&members, object, others, LENGTH_OF(others), &loader->scratch, error))
        return false;
    policy_name_init(&policy->name, object->string, strlen(object->string));
    const cJSON *const *values = members.others;
    *draft = (struct draft){object->string, values[ALL], values[PLANS], values[OVERRIDES]};

    for (const cJSON *const *value = members.values; draft->all && value < &values[ALL]; value++) {
        if (*value)
            return FAIL(error, "%s cannot be used with all: a group has only its members' settings",
                        (*value)->string);
    }
    if (draft->all)
        return true;
    if (!limit_read(members.limit, &policy->limit, error) || !limit_derive(&policy->limit, error))
        return false;
    if (values[SHADOW] && !read_bool(values[SHADOW], "shadow", &policy->shadow, error))
        return false;
    if (values[ON_FAILURE] && !read_on_failure(loader, policy, values[ON_FAILURE]))
        return false;
    return !values[BLOCK] || read_blocks(loader, &policy->rules, values[BLOCK]);
}

static bool read_group_member(struct loader *loader, const cJSON *item, struct group_member *member)
{
    enum {
        POLICY,
        TOKENS
    };
    static const char *const names[] = {"policy", "tokens"};
    const cJSON *values[LENGTH_OF(names)] = {0};
    if (!json_is(item, cJSON_Object))
        values[POLICY] = item;
    else if (!READ_MEMBERS(loader, item, names, values))
        return false;
    if (!values[POLICY])
        return FAIL(loader->error, "policy is missing");

    *member = (struct group_member){
        settings_policy(loader->settings, values[POLICY], loader->error), AS_REQUESTED};
    if (!member->policy)
        return false;
    if (!member->policy->limit.kind)
        return FAIL(loader->error, "%s is a group, and a group holds no group",
                    member->policy->name.text);
    return !values[TOKENS] ||
           read_whole(values[TOKENS], "tokens", 0, RL_MAX_TOKENS, &member->tokens, loader->error);
}

static bool read_group(struct loader *loader, struct policy *group, const cJSON *value)
{
    const cJSON *list = json_tree(&loader->scratch, value, loader->error);
    if (!list)
        return false;
    if (!json_is(list, cJSON_Array) || !list->child || cJSON_GetArraySize(list) > MAX_STEPS)
        return FAIL(loader->error, "all must be an array of 1 to 16 policies");
    struct group_member *members =
        allocate_for_each(loader, &loader->settings->arena, list, sizeof(*members));
    if (!members)
        return false;
    size_t count = 0;
    for (const cJSON *item = list->child; item; item = item->next, count++) {
        if (!read_group_member(loader, item, &members[count]))
            return FAIL_IN(loader->error, "all[%zu]: ", count);
    }
    group->members = members;
    group->member_count = count;
    return true;
}

/* What depends on other policies, or on this one's limit as the flags have left it. */
static bool finish_policy(struct loader *loader, const struct draft *draft)
{
    struct policy *policy =
        (struct policy *)settings_find_policy(loader->settings, text_of(draft->name));
    if (draft->all)
        return read_group(loader, policy, draft->all);
    return (!draft->plans || read_plans(loader, policy, draft->plans)) &&
           (!draft->overrides || read_overrides(loader, policy, draft->overrides));
}

bool note_policies(struct loader *loader, const cJSON *value, const char *name)
{
    loader->policies = value;
    return (json_is(value, cJSON_Object) && value->child) ||
           FAIL(loader->error, "%s must be an object with at least one policy", name);
}

/* Checked here too, so that the message blames the flag and not the file. */
bool note_limit_flag(struct loader *loader, const cJSON *value, const char *name)
{
    struct limit_patch patch;
    loader->limit_flags[loader->limit_flag_count++] = value;
    return limit_read_patch((struct limit_members){&value, 1}, &bucket_kind, &patch,
                            loader->error) ||
           FAIL_IN(loader->error, "%s: ", name);
}

static bool apply_flags(struct loader *loader)
{
    struct settings *settings = loader->settings;
    if (loader->policies && loader->limit_flag_count == 0)
        return true;

    struct policy *policy = settings->policies;
    while (policy->name.length > 0 && strcmp(policy->name.text, DEFAULT_POLICY) != 0)
        policy++;
    if (policy->name.length == 0) {
        policy_name_init(&policy->name, DEFAULT_POLICY, strlen(DEFAULT_POLICY));
        policy->limit = bucket_limit(5, 1, 0, RL_SECOND);
        bucket_derive_rate(&policy->limit);
        settings->policy_count++;
    }
    if (!policy->limit.kind)
        return FAIL(loader->error, "--%s cannot be used: the default policy is a group",
                    loader->limit_flags[0]->string);
    struct limit_members flags = {loader->limit_flags, loader->limit_flag_count};
    struct limit_patch patch;
    return limit_read_patch(flags, policy->limit.kind, &patch, loader->error) &&
           limit_vary(&policy->limit, &patch, loader->error);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct policy *)a)->name.text, ((const struct policy *)b)->name.text);
}

bool load_policies(struct loader *loader)
{
    struct settings *settings = loader->settings;
    struct policy *policies = settings->policies =
        allocate_for_each(loader, &settings->arena, loader->policies, sizeof(*policies));
    struct draft *drafts =
        allocate_for_each(loader, &loader->scratch, loader->policies, sizeof(*drafts));
    if (!policies || !drafts)
        return false;
    const cJSON *object;
    cJSON_ArrayForEach (object, loader->policies) {
        size_t index = settings->policy_count++;
        if (!read_policy(loader, &policies[index], &drafts[index], object))
            return FAIL_IN(loader->error, "policies.%.80s: ", object->string);
    }
    if (!apply_flags(loader))
        return false;

    const struct policy *repeated =
        sort_and_find_repeat(policies, settings->policy_count, sizeof(*policies), compare_names);
    if (repeated)
        return FAIL(loader->error, "policies.%s is repeated", repeated->name.text);
    for (const struct draft *draft = drafts; draft->name; draft++) {
        if (!finish_policy(loader, draft))
            return FAIL_IN(loader->error, "policies.%s: ", draft->name);
    }
    settings->default_policy = settings_find_policy(settings, text_of(DEFAULT_POLICY));
    return true;
}
