"""General widgets: lists, folding trees and text fields."""
