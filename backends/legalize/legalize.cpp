#include "backends/legalize/legalize.h"
