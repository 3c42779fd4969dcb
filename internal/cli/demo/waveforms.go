package demo

import (
	"math"
	"math/rand/v2"
)

// The breeder's plasma lasts this many seconds from the trigger.
const plasmaSeconds = 0.5

// envelope ramps up, holds and ramps down over a pulse, from 0 to 1.
func envelope(t, length float64) float64 {
	x := max(0, min(1, 5*t/length, 5*(1-t/length)))
	return x * x * (3 - 2*x)
}

func plasma(t float64) float64 { return envelope(t, plasmaSeconds) }

func noisy(value, spread float64) float64 { return value + spread*rand.NormFloat64() }

// coilCurrent is in amperes. The solenoid swings through zero, and the other coils follow the plasma.
func coilCurrent(coil int, t float64) float64 {
	if coil == 0 {
		return noisy(18e3*envelope(t+0.15, plasmaSeconds+0.3)*(1-2*t/plasmaSeconds), 4)
	}
	return noisy(-2.5e3*float64(coil)*plasma(t), 4)
}

// mirnovCounts is a tearing mode that grows and slows, as one of four coils around the vessel sees it.
func mirnovCounts(coil int, t float64) int16 {
	const poloidalNumber = 2
	growth := 1 / (1 + math.Exp(-(t-0.25)/0.03))
	phase := 2*math.Pi*(9e3*t-4e3*t*t) + poloidalNumber*float64(coil)*math.Pi/4
	return int16(noisy(plasma(t)*(150+2400*growth)*math.Sin(phase), 3+12*plasma(t)))
}

// neutronRate is per second, with sawtooth crashes on the flat top.
func neutronRate(t, efficiency float64) float64 {
	_, sawtooth := math.Modf(t / 0.04)
	rate := 2e13 * efficiency * math.Pow(plasma(t), 3) * (0.8 + 0.2*sawtooth)
	return max(0, noisy(rate, 0.01*rate+1e6))
}

// fluxMap is a D-shaped plasma's poloidal flux, in webers per radian.
func fluxMap(t float64) [][]float32 {
	const side, elongation, triangularity = 65, 1.7, 0.35
	psi := make([][]float32, side)
	for row := range psi {
		for column := range side {
			r, z := 2*float64(column)/(side-1)-1, 2*float64(row)/(side-1)-1
			shifted := r + triangularity*z*z
			psi[row] = append(psi[row], float32(0.3*plasma(t)*math.Exp(-3*(shifted*shifted+z*z/elongation))))
		}
	}
	return psi
}

// visibleLight is a camera's counts, row by row. The plasma's cool edge glows, and its hot core does not.
func visibleLight(t float64) (pixels []uint16) {
	const rows, columns, triangularity = 96, 64, 0.25
	for row := range rows {
		for column := range columns {
			r, z := 2*float64(column)/(columns-1)-1, 2*float64(row)/(rows-1)-1
			fromEdge := math.Hypot(r+triangularity*z*z, z) - 0.3 - 0.45*plasma(t)
			photons := 20 + 900*plasma(t)*math.Exp(-80*fromEdge*fromEdge)
			pixels = append(pixels, uint16(max(0, noisy(photons, math.Sqrt(photons)))))
		}
	}
	return pixels
}

// safetyFactors rises from the axis to the edge.
func safetyFactors(edge float64) []float64 {
	const points = 11
	profile := make([]float64, points)
	for i := range profile {
		radius := float64(i) / (points - 1)
		profile[i] = math.Round(1000*(0.95+(edge-0.95)*radius*radius)) / 1000
	}
	return profile
}

// The burner runs steadily; t is seconds on the clock.

func plugField(cell int, t float64) float64 {
	return noisy(17+0.05*math.Sin(t/30+float64(cell)), 0.002)
}

func converterOutput(unit int, t float64) (volts, amperes float64) {
	ripple := math.Sin(2*math.Pi*0.5*t + float64(unit))
	return noisy(120e3+400*ripple, 30), noisy(42-0.6*ripple, 0.05)
}
