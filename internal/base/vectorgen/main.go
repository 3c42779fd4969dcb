// Command vectorgen writes the AVX2 assembly of one package, which `make generate` names.
// It is a module of its own, so that the daemon does not depend on avo.
package main

import (
	"flag"
	"log"

	avo "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The sizes in bytes of a vector, and of each of its two halves. Most shuffles stay within a half.
const vectorSize, halfSize = 32, 16

func main() {
	flag.Parse()
	switch name := flag.Lookup("pkg").Value.String(); name {
	case "delta":
		generateDelta()
	case "frames":
		generateTransposes()
	default:
		log.Fatalf("there is no vector code for the package %q", name)
	}
	avo.Generate()
}

// begin starts a function that keeps none of the pointers that it is given.
func begin(name, signature, doc string) {
	avo.TEXT(name, avo.NOSPLIT, signature)
	avo.Pragma("noescape")
	avo.Doc(name + " " + doc)
}

func end() {
	avo.VZEROUPPER()
	avo.RET()
}

// parameter loads a pointer or an int.
func parameter(name string) reg.Register { return avo.Load(avo.Param(name), avo.GP64()) }

func at(base reg.Register, offset int) operand.Mem { return operand.Mem{Base: base, Disp: offset} }

// broadcast returns a vector with an int32 parameter in each lane.
func broadcast(name string) reg.VecVirtual {
	vector := avo.YMM()
	avo.VMOVD(avo.Load(avo.Param(name), avo.GP32()), vector.AsX())
	avo.VPBROADCASTD(vector.AsX(), vector)
	return vector
}

// instruction is one that avo offers with any number of operands, of which the last is the result.
type instruction func(...operand.Op)

// apply runs an instruction into a new vector.
func apply(do instruction, operands ...operand.Op) reg.VecVirtual {
	result := avo.YMM()
	do(append(operands, result)...)
	return result
}
