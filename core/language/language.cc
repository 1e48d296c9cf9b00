#include "core/language/language.h"
