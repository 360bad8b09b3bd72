#include "corpus.h"

enum { PARTS = 3, CHOICES = 4 };

static const char *const phrases[PARTS][CHOICES] = {
    {"the trainer ", "every rank ", "a slow worker ", "the optimizer "},
    {"gathers ", "reduces ", "broadcasts ", "waits for "},
    {"its shard. ", "the gradients. ", "one more batch. ", "a tied weight. "},
};

void corpus_generate(unsigned char *text, size_t length)
{
    uint64_t seed = 1;
    const char *phrase = "";
    int part = 0;

    for (size_t i = 0; i < length; i++) {
        if (*phrase == '\0') {
            phrase = phrases[part][next_random(&seed) % CHOICES];
            part = (part + 1) % PARTS;
        }
        text[i] = (unsigned char)*phrase++;
    }
}
