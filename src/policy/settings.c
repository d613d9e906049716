#include "policy/settings.h"

#include "json/values.h"

#include <stdlib.h>

struct settings *settings_create(const struct seed *seed)
{
    struct settings *settings = malloc(sizeof(*settings));
    if (settings)
        *settings = (struct settings){.holders = 1, .seed = *seed};
    return settings;
}

void settings_hold(struct settings *settings)
{
    settings->holders++;
}

void settings_release(struct settings *settings)
{
    if (!settings || --settings->holders > 0)
        return;
    arena_finish(&settings->arena);
    free(settings);
}

/* As strcmp, of a name that need not end in NUL. */
static int compare_name(const struct text *name, const char *other)
{
    int order = strncmp(name->bytes, other, name->length);
    return order ? order : -(strlen(other) > name->length);
}

static int compare_policy(const void *name, const void *policy)
{
    return compare_name(name, ((const struct policy *)policy)->name.text);
}

const struct policy *settings_find_policy(const struct settings *settings, struct text name)
{
    return bsearch(&name, settings->policies, settings->policy_count, sizeof(struct policy),
                   compare_policy);
}

const struct policy *settings_policy(const struct settings *settings, const cJSON *name,
                                     struct error *error)
{
    if (!name) {
        if (!settings->default_policy)
            error_set(error, ERROR_UNKNOWN_POLICY,
                      "policy is missing, and no policy is named \"" DEFAULT_POLICY "\"");
        return settings->default_policy;
    }
    struct text text;
    if (!read_string(name, "policy", &text, error))
        return NULL;
    const struct policy *policy = settings_find_policy(settings, text);
    if (!policy)
        error_set(error, ERROR_UNKNOWN_POLICY, "no policy is named \"%.*s\"", TEXT_EXCERPT(text));
    return policy;
}

static int compare_gate(const void *name, const void *gate)
{
    return compare_name(name, ((const struct gate *)gate)->name);
}

const struct gate *settings_gate(const struct settings *settings, struct text name)
{
    return bsearch(&name, settings->gates, settings->gate_count, sizeof(struct gate), compare_gate);
}
