// Ops in which several towers take part. A run that needs one member of a group runs them all; a
// group that lacks a member is refused, by name, before anything runs.
#ifndef BELFRY_OPS_COLLECTIVE_OPS_H_
#define BELFRY_OPS_COLLECTIVE_OPS_H_

#include <string>
#include <vector>

#include "belfry/graph/builder.h"

namespace belfry {

// The nth collective that one rank builds under a group's name meets the nth of each other rank.
struct Membership {
  std::string group;
  int rank = 0;
  int size = 1;
};

// The current tower among the towers built with it, under the name <variable scope>/`name`.
Membership AcrossTowers(std::string_view name, Location location = Location::current());

// The sum of the members' floats, in the order of their ranks, so that all get the same bits.
Output AllReduce(Input x, const Membership& member);
// The value of the member whose rank is `root`.
Output Broadcast(Input x, const Membership& member, int root = 0);

}  // namespace belfry

#endif  // BELFRY_OPS_COLLECTIVE_OPS_H_
