package cache

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"github.com/yarngate/yarngate/internal/yarn"
)

// A Quantity is an amount of a resource, in one of YARN's units. Memory is in MB and has none.
// In JSON it is a number, or with a unit a string such as "100Mi".
type Quantity struct {
	Value int64
	Unit  string
}

// Resources maps the names of resource types to amounts.
type Resources map[string]Quantity

func (q Quantity) String() string { return strconv.FormatInt(q.Value, 10) + q.Unit }

// MarshalJSON writes a number, unless there is a unit.
func (q Quantity) MarshalJSON() ([]byte, error) {
	if q.Unit == "" {
		return json.Marshal(q.Value)
	}
	return json.Marshal(q.String())
}

// UnmarshalJSON undoes [Quantity.MarshalJSON].
func (q *Quantity) UnmarshalJSON(data []byte) (err error) {
	*q, err = parseExact(strings.Trim(string(data), `"`))
	return err
}

// factors has YARN's units. No unit is a factor of one, whatever the type's own unit is.
var factors = func() map[string]*big.Rat {
	factors := map[string]*big.Rat{}
	for i, unit := range []string{"p", "n", "u", "m", "", "k", "M", "G", "T", "P"} {
		factors[unit], _ = new(big.Rat).SetString(fmt.Sprintf("1e%d", 3*(i-4)))
	}
	for i, unit := range []string{"Ki", "Mi", "Gi", "Ti", "Pi"} {
		factors[unit] = big.NewRat(1<<(10*(i+1)), 1)
	}
	return factors
}()

const unitNames = "p, n, u, m, k, M, G, T, P, Ki, Mi, Gi, Ti and Pi"

// in converts to a unit, rounding towards zero as YARN does. A result beyond int64 becomes the nearest int64.
func (q Quantity) in(unit string) int64 {
	if q.Unit == unit || factors[q.Unit] == nil || factors[unit] == nil {
		return q.Value
	}
	exact := new(big.Rat).SetInt64(q.Value)
	exact.Mul(exact, factors[q.Unit])
	exact.Quo(exact, factors[unit])
	whole := new(big.Int).Quo(exact.Num(), exact.Denom())
	switch {
	case whole.IsInt64():
		return whole.Int64()
	case whole.Sign() < 0:
		return math.MinInt64
	default:
		return math.MaxInt64
	}
}

// exceeds compares in the smaller of the two units, as the RM's validation does.
func (q Quantity) exceeds(limit Quantity) bool {
	unit := limit.Unit
	if q.Unit != unit && isSmallerUnit(q.Unit, unit) {
		unit = q.Unit
	}
	return q.in(unit) > limit.in(unit)
}

// isSmallerUnit is false if either unit is unknown.
func isSmallerUnit(unit, other string) bool {
	return factors[unit] != nil && factors[other] != nil && factors[unit].Cmp(factors[other]) < 0
}

var quantityPattern = regexp.MustCompile(`^\s*([-+]?[0-9]{1,30}(?:\.[0-9]{1,30})?)\s*([A-Za-z]*)\s*$`)

// parseExact reads a whole number and one of YARN's units, as in its configuration.
func parseExact(text string) (Quantity, error) {
	match := quantityPattern.FindStringSubmatch(text)
	if match == nil || strings.Contains(match[1], ".") {
		return Quantity{}, fmt.Errorf("%.50q is not a whole number, with or without a unit", text)
	}
	number, unit := match[1], match[2]
	value, err := strconv.ParseInt(number, 10, 64)
	if err != nil {
		return Quantity{}, fmt.Errorf("%s is too large", number)
	}
	if factors[unit] == nil {
		return Quantity{}, fmt.Errorf("the unit %.20q is unknown; YARN has %s", unit, unitNames)
	}
	return Quantity{value, unit}, nil
}

// ParseQuantity reads an amount as people type it. Memory is in MB unless it has a unit, and as in Spark and the JVM
// its units are binary: 4g, 4GB and 4Gi are all 4096. Other types take YARN's own units, where case matters.
func ParseQuantity(resource, text string) (q Quantity, err error) {
	if resource == yarn.Memory {
		q, err = parseMemory(text)
	} else {
		q, err = parseExact(text)
	}
	switch {
	case err != nil:
		return q, err
	case q.Value < 0:
		return q, fmt.Errorf("%s is negative", strings.TrimSpace(text))
	case resource == yarn.VCores && q.Unit != "":
		return q, fmt.Errorf("%s has a unit, and vcores take none", q)
	case resource == yarn.VCores && q.Value > math.MaxInt32:
		return q, fmt.Errorf("%s is too large", q)
	}
	return q, nil
}

var memoryUnit = regexp.MustCompile(`^(?i)(?:([kmgtp])i?b?)?$`)

func parseMemory(text string) (Quantity, error) {
	match := quantityPattern.FindStringSubmatch(text)
	if match == nil {
		return Quantity{}, fmt.Errorf("%.50q is not a size such as 1100, 1100m, 4g or 4Gi", text)
	}
	unit := memoryUnit.FindStringSubmatch(match[2])
	if unit == nil {
		return Quantity{}, fmt.Errorf("the unit %.20q is unknown; memory takes k, m, g, t and p", match[2])
	}
	size, _ := new(big.Rat).SetString(match[1]) // the pattern admits only numbers
	if unit[1] != "" {
		size.Mul(size, factors[strings.ToUpper(unit[1])+"i"])
		size.Quo(size, factors["Mi"])
	} else if !size.IsInt() {
		return Quantity{}, fmt.Errorf("%s is not a whole number of MB; add a unit, as in 1.5g", match[1])
	}
	// Part of a megabyte counts as one, away from zero.
	whole, rest := new(big.Int).QuoRem(size.Num(), size.Denom(), new(big.Int))
	whole.Add(whole, big.NewInt(int64(rest.Sign())))
	if !whole.IsInt64() {
		return Quantity{}, fmt.Errorf("%s is too large", strings.TrimSpace(text))
	}
	return Quantity{Value: whole.Int64()}, nil
}

// Memory is in MB.
func (r Resources) Memory() int64 { return r[yarn.Memory].Value }

// HasRoomFor tells whether a node of this size is large enough for a container.
// It leaves out vcores, which many schedulers ignore.
func (r Resources) HasRoomFor(container Resources) bool {
	for name, amount := range container {
		if name != yarn.VCores && amount.exceeds(r[name]) {
			return false
		}
	}
	return true
}
