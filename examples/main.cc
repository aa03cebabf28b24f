// The program `belfry`.
#include "belfry/examples/models.h"

int main(int argc, char** argv) { return belfry::Main(argc, argv, examples::Models()); }
